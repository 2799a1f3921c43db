/* Maps a file, and recognises what people often have in place of a GGUF. */
#include "base/common.h"
#include "gguf/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static qm_status map_descriptor(qm_gguf_shard *shard, int descriptor) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0) {
        return QM_FAIL(QM_ERR_IO, "%s", strerror(errno));
    }
    if (S_ISDIR(facts.st_mode)) {
        return QM_FAIL(QM_ERR_IO, "this is a directory, not a GGUF file");
    }
    if (!S_ISREG(facts.st_mode)) {
        return QM_FAIL(QM_ERR_IO, "this is a pipe or a device; a GGUF must be a regular file");
    }
    if (facts.st_size == 0) {
        return QM_FAIL(QM_ERR_DATA, "the file is empty");
    }
    if ((uint64_t)facts.st_size > PTRDIFF_MAX) {
        return QM_FAIL(QM_ERR_MEMORY, "the file is too large for this machine's address space");
    }
    void *mapping = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (mapping == MAP_FAILED) {
        return QM_FAIL(QM_ERR_IO, "cannot map the file: %s", strerror(errno));
    }
    shard->mapping = mapping;
    shard->bytes = (size_t)facts.st_size;
    return QM_OK;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static const char *describe_impostor(const qm_gguf_shard *shard) {
    char head[128] = "";
    memcpy(head, shard->mapping, qm_min(shard->bytes, sizeof head - 1));
    const char *text = head + strspn(head, " \t\r\n\xEF\xBB\xBF"); /* and a byte-order mark */
    if (starts_with(text, "version https://git-lfs")) {
        return "this is a Git LFS pointer, not the model itself; fetch that with 'git lfs pull'";
    }
    /* A 64-bit length, then JSON. */
    if (memcmp(head + 4, "\0\0\0\0{", 5) == 0) {
        return "this is a safetensors file, not a GGUF; convert its folder with 'qmill quantize'";
    }
    if (starts_with(text, "<!doctype") || starts_with(text, "<html") ||
        starts_with(text, "<head")) {
        return "this is an HTML page, not a GGUF; download the file itself, not the page about it";
    }
    return "this is not a GGUF file";
}

qm_status qm_gguf_map(qm_gguf_shard *shard) {
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    const int descriptor = open(shard->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return QM_FAIL(QM_ERR_IO, "%s", strerror(errno));
    }
    const qm_status status = map_descriptor(shard, descriptor);
    close(descriptor);
    QM_TRY(status);
    if (memcmp(shard->mapping, QM_GGUF_MAGIC, qm_min(shard->bytes, strlen(QM_GGUF_MAGIC))) != 0) {
        return QM_FAIL(QM_ERR_DATA, "%s", describe_impostor(shard));
    }
    return QM_OK;
}
