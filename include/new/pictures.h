/* ---- Pictures -------------------------------------------------------------------------------------------------- */

/* The names of the classes of a folder of pictures, by label, or NULL. They live as long as the source does. */
RF_API const char *const *rf_source_classes(const rf_source *source, size_t *count);
