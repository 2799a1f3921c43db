/* Finds a GGUF that the `hf` command has downloaded. Nothing here uses the network. */
#ifndef QM_CLI_HUB_CACHE_H
#define QM_CLI_HUB_CACHE_H

#include <qmill/status.h>

#include <limits.h>

/* `name` is "OWNER/REPO" or "OWNER/REPO:TYPE". If there is no such file, the failure gives the
 * command that downloads it. */
qm_status cli_find_in_hub_cache(const char *name, char path[PATH_MAX]);

#endif
