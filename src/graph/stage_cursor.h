/* A shard stage's cursor: the words of its group, those of its input's chunk, and then that of rfi_members_tell(). */
#ifndef RF_GRAPH_STAGE_CURSOR_H
#define RF_GRAPH_STAGE_CURSOR_H

enum { NUMBER, EMITTED, CURSOR_WORDS };
enum { WANTED, NEXT, USED, PLACE_WORDS };

#endif
