/* The commands of ringfeed, each as tool_command describes it. */
#ifndef RF_CLI_COMMANDS_H
#define RF_CLI_COMMANDS_H

int cat_main(int argc, char **argv);
int inspect_main(int argc, char **argv);
int pack_main(int argc, char **argv);
int snapshot_main(int argc, char **argv);
int verify_main(int argc, char **argv);

#endif
