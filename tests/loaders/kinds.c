#include "loaders/kinds.h"

const kind packed_kinds[] = {{0}};
