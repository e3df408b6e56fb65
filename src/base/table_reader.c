#include "base/table_reader.h"

_Thread_local table_loan *rfi_table_loan;
