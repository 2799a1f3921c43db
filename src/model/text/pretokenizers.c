#include "model/text/pretokenizers.h"

#include "base/common.h"
#include "model/metadata.h"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define WORD_START "[^\\r\\n\\p{L}\\p{N}]?"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

#define LLAMA3_PATTERN(digits)                                                                     \
    CONTRACTION "|" WORD_START "\\p{L}+|" digits "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|" SPACES

/* These also cut where a capital follows a small letter. */
#define CAPITAL "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define SMALL "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define CASED_PATTERN(ending, digits)                                                              \
    WORD_START CAPITAL "*" SMALL "+" ending "|" WORD_START CAPITAL "+" SMALL "*" ending "|" digits \
                       "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|" SPACES

#define DEEPSEEK_SCRIPTS "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+"

/* DeepSeek LLM lists the letters that have a case. */
static const char deepseek_words[] =
    "\\s?["
    "A-Za-z\\x{B5}\\x{C0}-\\x{D6}\\x{D8}-\\x{F6}\\x{F8}-\\x{1BA}\\x{1BC}-\\x{1BF}"
    "\\x{1C4}-\\x{293}\\x{295}-\\x{2AF}\\x{370}-\\x{373}\\x{376}\\x{377}\\x{37B}-\\x{37D}\\x{37F}"
    "\\x{386}\\x{388}-\\x{38A}\\x{38C}\\x{38E}-\\x{3A1}\\x{3A3}-\\x{3F5}\\x{3F7}-\\x{481}"
    "\\x{48A}-\\x{52F}\\x{531}-\\x{556}\\x{10A0}-\\x{10C5}\\x{13A0}-\\x{13F5}\\x{13F8}-\\x{13FD}"
    "\\x{1C90}-\\x{1CBA}\\x{1CBD}-\\x{1CBF}\\x{1D00}-\\x{1D2B}\\x{1D6B}-\\x{1D77}"
    "\\x{1D79}-\\x{1D9A}\\x{1E00}-\\x{1F15}\\x{1F18}-\\x{1F1D}\\x{1F20}-\\x{1F45}"
    "\\x{1F48}-\\x{1F4D}\\x{1F50}-\\x{1F57}\\x{1F59}\\x{1F5B}\\x{1F5D}\\x{1F5F}-\\x{1F7D}"
    "\\x{1F80}-\\x{1FB4}\\x{1FB6}-\\x{1FBC}\\x{1FBE}\\x{1FC2}-\\x{1FC4}\\x{1FC6}-\\x{1FCC}"
    "\\x{1FD0}-\\x{1FD3}\\x{1FD6}-\\x{1FDB}\\x{1FE0}-\\x{1FEC}\\x{1FF2}-\\x{1FF4}"
    "\\x{1FF6}-\\x{1FFC}\\x{2102}\\x{2107}\\x{210A}-\\x{2113}\\x{2115}\\x{2119}-\\x{211D}"
    "\\x{2124}\\x{2126}\\x{2128}\\x{212A}-\\x{212D}\\x{212F}-\\x{2134}\\x{2139}"
    "\\x{213C}-\\x{213F}\\x{2145}-\\x{2149}\\x{214E}\\x{2183}\\x{2184}\\x{2C00}-\\x{2C7B}"
    "\\x{2C7E}-\\x{2CE4}\\x{2CEB}-\\x{2CEE}\\x{2CF2}\\x{2CF3}\\x{A640}-\\x{A66D}"
    "\\x{A680}-\\x{A69B}\\x{A722}-\\x{A76F}\\x{A771}-\\x{A787}\\x{A78B}-\\x{A78E}"
    "\\x{AB70}-\\x{ABBF}\\x{FB00}-\\x{FB06}\\x{FB13}-\\x{FB17}\\x{FF21}-\\x{FF3A}"
    "\\x{FF41}-\\x{FF5A}\\x{10400}-\\x{1044F}\\x{104B0}-\\x{104D3}\\x{104D8}-\\x{104FB}"
    "\\x{10C80}-\\x{10CB2}\\x{10CC0}-\\x{10CF2}\\x{118A0}-\\x{118DF}\\x{1E900}-\\x{1E943}"
    "]+";

const qm_pretokenizer qm_pretokenizers[] = {
    {
        .names = {"gpt-2", "phi-2", "mpt", "olmo", "jais", "gigachat", "mellum", "exaone4",
                  "trillion"},
        .patterns = {QM_GPT2_PATTERN},
    },
    {
        .names = {"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone",
                  "minerva-7b"},
        .patterns = {QM_DIGIT_PATTERN, QM_GPT2_PATTERN},
    },
    {
        .names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "pixtral", "midm-2.0",
                  "lfm2"},
        .patterns = {LLAMA3_PATTERN("\\p{N}{1,3}")},
        .whole_words = true,
        .add_bos = true,
    },
    {
        .names = {"smaug-bpe", "dbrx"},
        .patterns = {LLAMA3_PATTERN("\\p{N}{1,3}")},
    },
    {
        .names = {"glm4", "chatglm-bpe"},
        .patterns = {LLAMA3_PATTERN("\\p{N}{1,3}")},
        .whole_words = true,
    },
    {
        .names = {"qwen2", "deepseek-r1-qwen", "megrez", "stablelm2", "hunyuan", "solar-open",
                  "grok-2"},
        .patterns = {LLAMA3_PATTERN("\\p{N}")},
    },
    {
        .names = {"qwen35"},
        .patterns = {CONTRACTION
                     "|" WORD_START
                     "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES},
    },
    {
        .names = {"tekken"},
        .patterns = {CASED_PATTERN("", "\\p{N}")},
        .whole_words = true,
        .add_bos = true,
    },
    {
        .names = {"gpt-4o", "llama4"},
        .patterns = {CASED_PATTERN(CONTRACTION "?", "\\p{N}{1,3}")},
        .whole_words = true,
    },
    {
        .names = {"falcon"},
        .patterns = {QM_PUNCTUATION_PATTERN, QM_GPT2_PATTERN, "[0-9][0-9][0-9]"},
    },
    {
        .names = {"default"},
        .patterns = {"[\\p{P}$+<=>^~|]+", QM_GPT2_PATTERN, QM_NUMBER_PATTERN, "[0-9][0-9][0-9]"},
    },
    {
        .names = {"deepseek-coder"},
        .patterns = {"[\r\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", DEEPSEEK_SCRIPTS, QM_DIGIT_PATTERN},
    },
    {
        /* The look behind changes no match, but keeps the search linear. */
        .names = {"deepseek-llm"},
        .patterns = {"[\r\n]", deepseek_words,
                     "\\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+",
                     "(?<!\\s)\\s+$", DEEPSEEK_SCRIPTS, QM_NUMBER_PATTERN},
    },
    {
        .names = {"deepseek-v3", "hunyuan-dense"},
        .patterns = {"\\p{N}{1,3}", "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+",
                     "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|"
                     "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|"
                     "\\s*[\r\n]+|\\s+(?!\\S)|\\s+"},
    },
    {{NULL}},
};

/* llama.cpp takes a missing key for "default", but warns that such a file tokenizes wrongly. */
qm_status qm_pretokenizer_find(const qm_gguf *file, const qm_pretokenizer **pretokenizer) {
    qm_string name = {0};
    QM_TRY(qm_metadata_string(file, "tokenizer.ggml.pre", QM_OPTIONAL, &name));
    if (name.data == NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "the file does not name its pre-tokenizer "
                                           "(tokenizer.ggml.pre): convert the model again");
    }
    for (*pretokenizer = qm_pretokenizers; (*pretokenizer)->names[0] != NULL; ++*pretokenizer) {
        for (const char *const *known = (*pretokenizer)->names; *known != NULL; known++) {
            if (qm_string_is(name, *known)) {
                return QM_OK;
            }
        }
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED,
                   "the pre-tokenizer '%.*s' (tokenizer.ggml.pre) is not supported",
                   qm_string_shown(name), name.data);
}
