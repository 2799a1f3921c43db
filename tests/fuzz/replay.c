/* Stands in for libFuzzer's main(): runs a target once on each file that is named. */
#include "base/input_file.h"
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *data;
        size_t bytes;
        if (qm_read_file(argv[i], &data, &bytes) != QM_OK) {
            fprintf(stderr, "%s\n", qm_last_error());
            return 1;
        }
        fprintf(stderr, "Running: %s\n", argv[i]);
        LLVMFuzzerTestOneInput(data, bytes);
        free(data);
    }
    return 0;
}
