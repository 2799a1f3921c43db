#include "cli/args.h"

extern const cli_command cli_check;

int main(int argc, char **argv) {
    return cli_check.run(&cli_check, argc, argv);
}
