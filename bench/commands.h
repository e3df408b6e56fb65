/* The commands of loaderbench, each as tool_command describes it. */
#ifndef LOADERBENCH_COMMANDS_H
#define LOADERBENCH_COMMANDS_H

int grid_main(int argc, char **argv);
int run_main(int argc, char **argv);
int tune_main(int argc, char **argv);
int soak_main(int argc, char **argv);
int core_main(int argc, char **argv);
int transport_main(int argc, char **argv);
int replay_main(int argc, char **argv);
int replay_soak_main(int argc, char **argv);

#endif
