/* What random_tree.c builds on: the samples, and the files and callbacks that give them. */
#ifndef RF_TESTS_RANDOM_LEAF_H
#define RF_TESTS_RANDOM_LEAF_H

#include "loader/random_tree.h"

/* The field `id` has the leaf's number, then a count of transforms, then the XOR of their random draws. */
#define ONE_TRANSFORM (UINT64_C(1) << 32)
#define ONE_DRAW (UINT64_C(1) << 40)

enum { ID, FILLING, TWIN };

extern const rf_field leaf_fields[TWIN];

/* Call it before the first leaf of a tree. */
void prepare_leaves(void);
uint64_t samples_in_leaves(void);

tree random_leaf(uint64_t scale, bool by_index);

/* With `is_twin`, it has the one field `twin`, and no bad samples. */
tree callback_leaf(item_list list, bool by_index, bool is_twin);

/* Each callback calls this, for kill_in_callback(). */
void count_call(void);

item_list new_list(size_t room);
item_list joined(item_list head, item_list tail);
const char *printed(const char *format, ...) RF_PRINTF(1, 2);

#endif
