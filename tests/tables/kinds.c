#include "loaders/kinds.h"

const kind table_kinds[] = {{0}};
