"""Small templates that between them use all of the language that qmill has."""

VARIABLES = {
    "messages": [
        {"role": "system", "content": " Be brief.\n"},
        {"role": "user", "content": "Ça va? 😀"},
        {"role": "assistant", "content": "<think>Hm.</think>\n\nOui.", "extra": None},
        {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "image"}]},
    ],
    "data": {"b": [1, 2.5, None, True], "a": {"é": 'it\'s "so"\n\x01'}, "C": 1e21, "e": []},
    "words": ["pear", "Apple", "fig", "apple", "fig"],
}

EXPRESSIONS = r"""
1 + 2 * 3 - 4, 7 // 2, -7 // 2, -7 % 3, 7 / 2, 2 ** 10, 2 ** -1, 1.5 * 2, -2 ** 2
1e-5, 1_000
1 < 2 < 3, 1 == 1.0, true == 1, 'a' < 'b', [1, 2] < [1, 3], none == none, 2 >= 3, 1 != 2
'a' ~ 1 ~ none ~ missing, 'ab' * 2, [1] * 2, [1] + [2], 'a' 'b', "\t\u00e9\x41\\", '\d'
0 or 'x', 1 and [], not '', not 1 in [1], 1 not in [2], 'b' in 'abc', 'a' in data, 1 in missing
'y' if 1 else 'n', 'y' if 0 else 'n' if 0 else 'm', ('y' if 0) is defined
words[0], words[-1], words[1:3], words[::-1], words[:-9], words[9] is defined, words.1
messages[1].content[1:4], messages[1]['content'][-1], messages[1].content[::2]
data.x is undefined
data, (1,), (), {'a': 1, 2: none}, data.a['é'], True, None, 0.1 + 0.2, 100.0, 1e16
data | tojson, data | tojson(indent=2), data | tojson(sort_keys=true, ensure_ascii=true)
data | tojson(separators=(',', ':')), 'a' | tojson, [] | tojson(indent=2), data | string
words | length, words | first, words | last, words | reverse | list, words | join(', ')
words | sort, words | sort(reverse=true), words | sort(case_sensitive=true), words | unique | list
words | min, words | max, [1, 2.5] | sum, 'abc' | list, data | list, data | count, missing | length
data | dictsort, data | items | list, data.items() | list, data.keys() | list
missing | items | list
data.get('x'), data.get('x', 1), data.get('C'), data.values() | list | length
words | map('upper') | list, messages | map(attribute='role') | join('/')
messages | map(attribute='extra', default=0) | list, messages | join('.', attribute='role')
words | select('equalto', 'fig') | list, words | reject('in', ['fig']) | list
[0, 1] | select | list
messages | selectattr('role', 'eq', 'user') | list | length
messages | rejectattr('extra', 'defined') | list
missing | default('d'), '' | default('d'), '' | d('d', true), none | default('d')
' a b\n' | trim, 'xxaxx' | trim('x'), '\u3000a\x1c' | trim, 'aXa' | replace('a', 'é', 1), 1 | trim
'Éa b' | lower, 'éa b' | upper, 'éA b' | capitalize, 'éA b-c' | title, ('<a&"\'>' | e) ~ (1 | safe)
'a\nb\n\nc' | indent(2), 'a\nb\n\nc' | indent(2, true, true), 'a\nb' | indent('> ')
'12' | int, 'x' | int, 2.9 | int, 2 | float, -3 | abs, true | int
' a  b '.split(), 'a,b,,c'.split(','), 'a,b,c'.split(',', 1), ''.split(','), '-'.join(words)
' a '.strip(), ' a '.lstrip(), ' a '.rstrip(), '\n\na\n'.lstrip('\n'), 'abab'.replace('b', '')
'abc'.startswith('ab'), 'abc'.endswith(('x', 'c')), 'éab'.find('b'), 'a'.find('x')
'aaa'.count('a')
'aB'.lower(), 'aB'.upper(), 'aB c'.capitalize(), "it's a".title(), '{} and {}'.format(1, 'b')
range(3) | list, range(1, 9, 3) | list, range(3, 0, -1) | list, dict(a=1), strftime_now('%Y')
'a' is string, data is mapping, 'a' is iterable, 1 is iterable, data is sequence
missing is iterable
1 is number, true is number, true is integer, 1.0 is float, 0 is false, true is boolean
none is none
3 is odd, 3 is even, 9 is divisibleby 3, 1 is not none, none is sameas none, range is callable
bos_token + eos_token, tools is none, add_generation_prompt, pad_token is defined
""".strip().splitlines()

STATEMENTS = [
    "{% for m in messages %}{{ loop.index }}{{ loop.index0 }}{{ loop.revindex }}{{ loop.first }}"
    "{{ loop.last }}{{ loop.length }}{{ loop.previtem is defined and loop.previtem.role }}"
    "{{ loop.nextitem is defined }};{% endfor %}",
    "{% for w in words if w != 'fig' %}{{ w }}{{ ',' if not loop.last }}{% endfor %}",
    "{% for x in [] %}a{% else %}b{% endfor %}{% for x in missing %}c{% endfor %}",
    "{% for k, v in data.items() %}{{ k }}={{ v }} {% endfor %}",
    "{% for c in 'é😀' %}{{ c }}.{% endfor %}",
    "{% for i in range(9) %}{% if i == 2 %}{% continue %}{% elif i > 4 %}{% break %}{% endif %}"
    "{{ i }}{% endfor %}",
    "{% for i in [1, 2] %}{% for j in [3] %}{{ loop.index }}{% endfor %}"
    "{{ loop.index }}{% endfor %}",
    "{% set x = 1 %}{% for i in [1, 2] %}{{ x }}{% set x = x + 1 %}{{ x }}{% endfor %}{{ x }}",
    "{% if true %}{% set x = 1 %}{% endif %}{{ x }}{% set a, b = 2, 3 %}{{ a }}{{ b }}",
    "{% set ns = namespace(n=0) %}{% for w in words %}{% set ns.n = ns.n + 1 %}"
    "{% endfor %}{{ ns.n }}",
    "{% set x %} a{{ 1 }} {% endset %}[{{ x }}]{% set y | trim %} b {% endset %}[{{ y }}]",
    "{% macro f(a, b=2) %}{{ a }}{{ b }}{{ words[0] }}{% endmacro %}"
    "{{ f(1) }}{{ f(b=3, a=4) }}{{ f() }}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(5) | length }}",
    "{% macro f() %}{{ x }}{% endmacro %}{% set x = 1 %}{% for x in [2] %}{{ f() }}{% endfor %}",
    "{% filter upper %}a{{ 'b' }}{% endfilter %}{% generation %}c{% endgeneration %}",
    "  {% if true %}\n  a\n  {% endif %}\n b {# c #}\n  {# d #}\ne\n",
    "a \n {%- if true -%} \n b \n {%- endif +%}\n  {%+ if true %}c{% endif %} {{- 1 -}} \n d\n\n",
    "{% raw %}\n{{ a }} {% endraw %}\n{%- raw -%} b {%- endraw %}",
    "a\r\n{% if true %}\r\nb{% endif %}\r\n",
    "{{ {'a': {'b': 1}} }}{{ '}}' }}{{ '%}' }}{ {{ [1,\n2,] }}",
]

TEMPLATES = [f"{{{{ [{line}] }}}}" for line in EXPRESSIONS] + STATEMENTS
