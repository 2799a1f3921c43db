# Run as a script: writes the bytes of INPUT to OUTPUT as the C array NAME. A zero follows them, so
# that text is a string, and NAME_bytes does not count it.

file(READ ${INPUT} hex HEX)
string(LENGTH "${hex}" digits)
math(EXPR bytes "${digits} / 2")
string(REGEX REPLACE "(..)" "0x\\1," numbers "${hex}")
file(WRITE ${OUTPUT} "#include <stddef.h>\n"
                     "_Alignas(16) const unsigned char ${NAME}[] = {${numbers}0};\n"
                     "const size_t ${NAME}_bytes = ${bytes};\n")
