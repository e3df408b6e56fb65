/* The program that the tests of `exec` name. Its arguments are the style and length of the recipe that it rebuilds. */
#include <stdlib.h>

#include "pool/recipe.h"

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;

    const recipe r = {.style = (style)strtol(arguments[1], NULL, 10),
                      .length = strtoull(arguments[2], NULL, 10),
                      .loading = take_recipe_lock};
    rf_source *source = recipe_source(&r);
    const rf_status status = rf_supervisor_run(source, NULL, NULL);

    rf_source_close(source);
    return status == RF_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
