/* Finds the files of the DSP's skels. */
#ifndef QM_BACKEND_HEXAGON_HOST_SKELS_H
#define QM_BACKEND_HEXAGON_HOST_SKELS_H

#include "base/common.h"

/* Opens the first file of this name on FastRPC's search path, or returns -1. */
int qm_open_skel(const char *file);
bool qm_skel_is_on_path(const char *file);

/* Unless the file is on that path, adds the folder that qmill installed it in. */
qm_status qm_offer_installed_skel(const char *file);

#endif
