#include "loaders/kinds.h"

const kind picture_kinds[] = {{0}};
