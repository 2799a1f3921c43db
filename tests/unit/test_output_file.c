#include "base/output_file.h"
#include "support/sandbox.h"

#include <qmill/quantize.h>

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void write_whole(const char *path) {
    qm_output_file *file = NULL;
    assert_ok(qm_output_file_open(path, &file));
    assert_ok(qm_output_file_write(file, "new", 3));
    assert_ok(qm_output_file_finish(file));
    qm_output_file_close(file);
}

static void check_text(const char *name, const char *expected) {
    char text[16] = "";
    sandbox_read(name, text, sizeof text);
    assert_string_equal(text, expected);
}

static void an_unfinished_file_leaves_the_old_one_alone(void **state) {
    (void)state;
    sandbox_write("out", "old", 3);
    qm_output_file *file = NULL;
    assert_ok(qm_output_file_open("out", &file));
    assert_ok(qm_output_file_write(file, "new", 3));
    qm_output_file_close(file);
    check_text("out", "old");
    assert_int_equal(sandbox_file_count(), 1);
}

static void replacing_follows_a_link_and_keeps_the_mode(void **state) {
    (void)state;
    sandbox_write("real", "older", 5);
    assert_int_equal(chmod("real", 0600), 0);
    assert_int_equal(symlink("real", "link"), 0);
    write_whole("link");
    check_text("real", "new");
    struct stat facts;
    assert_int_equal(stat("real", &facts), 0);
    assert_int_equal(facts.st_mode & 0777, 0600);
    assert_int_equal(sandbox_file_count(), 2);
}

static void a_pipe_is_written_and_not_replaced(void **state) {
    (void)state;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    const int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    write_whole("pipe");
    char text[8] = "";
    assert_int_equal(read(reader, text, sizeof text), 3);
    assert_string_equal(text, "new");
    close(reader);
}

static void a_redirected_descriptor_gets_the_bytes(void **state) {
    (void)state;
    sandbox_write("log", "old ", 4);
    const int descriptor = open("log", O_WRONLY | O_APPEND);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", descriptor);
    write_whole(path);
    close(descriptor);
    check_text("log", "old new");
}

static void a_file_never_takes_a_standard_descriptor(void **state) {
    (void)state;
    const int saved = dup(STDERR_FILENO);
    close(STDERR_FILENO);
    qm_output_file *file = NULL;
    const qm_status status = qm_output_file_open("out", &file);
    const ssize_t printed = write(STDERR_FILENO, "report", 6);
    dup2(saved, STDERR_FILENO);
    close(saved);
    qm_output_file_close(file);
    assert_ok(status);
    assert_int_equal(printed, -1);
}

static void a_held_file_appears_only_when_committed(void **state) {
    (void)state;
    sandbox_write("out", "old", 3);
    qm_output_file *held = NULL;
    assert_ok(qm_output_hold("out", &held));
    assert_ok(qm_output_hold("unwritten", &held));
    const char *name = NULL;
    assert_ok(qm_output_held_name("out", &name));
    write_whole("out");
    check_text("out", "old");
    check_text(name, "new");
    assert_ok(qm_output_commit_held());
    qm_output_release_held();
    check_text("out", "new");
    assert_int_equal(sandbox_file_count(), 1);
}

static void quantizing_never_replaces_a_part_of_the_source(void **state) {
    (void)state;
    static const struct {
        const char *source;
        const char *part;
    } cases[] = {
        {"m-00001-of-00002.gguf", "m-00001-of-00002.gguf"},
        {"m-00001-of-00002.gguf", "m-00002-of-00002.gguf"},
        {".", "config.json"},
    };
    qm_device *device = NULL;
    assert_ok(qm_device_open("cpu", NULL, &device));
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        sandbox_write(cases[i].part, "old", 3);
        assert_int_equal(link(cases[i].part, "alias.gguf"), 0);
        assert_fails(qm_quantize(device, cases[i].source, "alias.gguf", "q8_0", NULL),
                     QM_ERR_ARGUMENT, "part of the source");
        assert_int_equal(unlink("alias.gguf"), 0);
    }
    qm_device_close(device);
}

static void a_bad_path_fails_before_any_work(void **state) {
    (void)state;
    qm_output_file *file = NULL;
    assert_fails(qm_output_file_open("nowhere/out", &file), QM_ERR_IO, "nowhere/out: No such");
    assert_fails(qm_output_file_open(".", &file), QM_ERR_IO, "directory");
    assert_fails(qm_output_file_open("", &file), QM_ERR_IO, "No such");
    assert_null(file);
    assert_int_equal(sandbox_file_count(), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sandboxed_test(an_unfinished_file_leaves_the_old_one_alone),
        sandboxed_test(replacing_follows_a_link_and_keeps_the_mode),
        sandboxed_test(a_pipe_is_written_and_not_replaced),
        sandboxed_test(a_redirected_descriptor_gets_the_bytes),
        sandboxed_test(a_file_never_takes_a_standard_descriptor),
        sandboxed_test(a_held_file_appears_only_when_committed),
        sandboxed_test(quantizing_never_replaces_a_part_of_the_source),
        sandboxed_test(a_bad_path_fails_before_any_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
