/* llama.cpp's importance matrices: the sums of the squares of each matrix's inputs. */
#ifndef QM_MODEL_CALIBRATE_IMPORTANCE_FILE_H
#define QM_MODEL_CALIBRATE_IMPORTANCE_FILE_H

#include "model/calibrate/inputs.h"

/* Reads a GGUF or the older format. That does not say how its values divide into experts, so each
 * of its items is one matrix. Clear the list after a failure too. */
qm_status qm_importance_read(const char *path, qm_inputs_list *list);

#endif
