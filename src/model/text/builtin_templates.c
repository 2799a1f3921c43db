#include "model/text/builtin_templates.h"

#include "base/common.h"

#include <string.h>

/* They have no place for tools, nor for content other than text. */
#define ONLY_TEXT                                                                                  \
    "{% if tools %}{{ raise_exception('a built-in template takes no tools') }}{% endif %}"         \
    "{% macro text(m) %}{% if m.tool_calls %}"                                                     \
    "{{ raise_exception('a built-in template takes no tool calls') }}"                             \
    "{% elif m.content is string %}{{ m.content }}"                                                \
    "{% else %}{% for part in m.content %}{{ '' + part.text }}{% endfor %}{% endif %}"             \
    "{% endmacro %}"

/* For each message of the user, `ask`; for each of the assistant, `answer`. */
#define IN_TURNS(start, ask, answer)                                                               \
    ONLY_TEXT                                                                                      \
    "{% set has_system = messages[0].role == 'system' %}"                                          \
    "{% set system = text(messages[0]) if has_system else '' %}"                                   \
    "{% set turns = messages[1:] if has_system else messages %}"                                   \
    "{{ bos_token }}" start "{% for m in turns %}"                                                 \
    "{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception("                 \
    "'after any system message, user and assistant must take turns, with the user first') }}"      \
    "{% elif m.role == 'user' %}" ask "{% else %}" answer "{% endif %}{% endfor %}"

#define SYSTEM_IF_FIRST "{{ system + '\\n\\n' if system and loop.first }}"
#define SYSTEM_IF_LAST "{{ system + '\\n\\n' if system and loop.revindex <= 2 }}"

static const struct {
    const char *name;
    const char *source;
} templates[] = {
    {"chatml",
     ONLY_TEXT "{{ bos_token if add_bos_token }}"
               "{% for m in messages if m.role != 'system' or m.content %}"
               "{{ '<|im_start|>' + m.role + '\\n' + text(m) + '<|im_end|>\\n' }}{% endfor %}"
               "{{ '<|im_start|>assistant\\n' if add_generation_prompt }}"},
    {"llama3", ONLY_TEXT
     "{{ bos_token }}{% for m in messages if m.role != 'system' or m.content %}"
     "<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ text(m) | trim }}<|eot_id|>"
     "{% endfor %}"
     "{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' if add_generation_prompt }}"},
    {"llama2",
     IN_TURNS("",
              "[INST] {{ '<<SYS>>\\n' + system + '\\n<</SYS>>\\n\\n' if system and loop.first }}"
              "{{ text(m) | trim }} [/INST]",
              " {{ text(m) | trim }} {{ eos_token }}{{ bos_token }}")},
    {"mistral-v7", IN_TURNS("{{ '[SYSTEM_PROMPT] ' + system + '[/SYSTEM_PROMPT]' if system }}",
                            "[INST] {{ text(m) }}[/INST]", " {{ text(m) }}{{ eos_token }}")},
    {"mistral-v7-tekken",
     IN_TURNS("{{ '[SYSTEM_PROMPT]' + system + '[/SYSTEM_PROMPT]' if system }}",
              "[INST]{{ text(m) }}[/INST]", "{{ text(m) }}{{ eos_token }}")},
    {"mistral-v3", IN_TURNS("", "[INST] " SYSTEM_IF_LAST "{{ text(m) }}[/INST]",
                            " {{ text(m) | trim }}{{ eos_token }}")},
    {"mistral-v3-tekken",
     IN_TURNS("", "[INST]" SYSTEM_IF_LAST "{{ text(m) }}[/INST]", "{{ text(m) }}{{ eos_token }}")},
    {"mistral-v1", IN_TURNS("", " [INST] " SYSTEM_IF_FIRST "{{ text(m) }} [/INST]",
                            " {{ text(m) }}{{ eos_token }}")},
    {"mistral", IN_TURNS("", "[INST] " SYSTEM_IF_FIRST "{{ text(m) }} [/INST]",
                         "{{ text(m) }}{{ eos_token }}")},
};

const char *qm_chat_format_name(size_t index) {
    return index < QM_COUNT(templates) ? templates[index].name : NULL;
}

const char *qm_builtin_template(const char *name) {
    for (size_t i = 0; i < QM_COUNT(templates); i++) {
        if (strcmp(name, templates[i].name) == 0) {
            return templates[i].source;
        }
    }
    return NULL;
}
