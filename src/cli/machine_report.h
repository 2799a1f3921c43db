/* A report with what someone who lacks the machine needs to mend a failure. */
#ifndef QM_CLI_MACHINE_REPORT_H
#define QM_CLI_MACHINE_REPORT_H

/* Prints the machine's facts, and then does the work, which returns an exit code. All that it
 * prints also goes to the file, whether or not it succeeds. */
int cli_with_report(const char *path, int (*work)(const void *argument), const void *argument);

#endif
