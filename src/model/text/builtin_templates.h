/* Templates for the files that have none. */
#ifndef QM_MODEL_TEXT_BUILTIN_TEMPLATES_H
#define QM_MODEL_TEXT_BUILTIN_TEMPLATES_H

#include <qmill/text.h>

/* NULL if there is none of that name. They see one variable more than others do: add_bos_token. */
const char *qm_builtin_template(const char *name);

#endif
