/*
 * A model from Saltus, with its solver, projection and events. It needs C99 and the mathematics library, allocates
 * nothing, and may be called from several threads. `cc -O2 -DSALTUS_MAIN model.c -lm` makes it a program.
 */

typedef struct {
    double time;
    const char *name;
} saltus_event;

typedef struct {
    int status;       /* one of the SALTUS_ statuses below */
    long long rows;   /* of the times, how many were reached */
    long long events; /* how many fired, also beyond the room for them */
    double time;      /* the last time reached */
} saltus_outcome;

/*
 * Solves from `start`, which has SALTUS_STATES values, at the first of `count` rising `times`, and writes a row of
 * `states` for each time that is reached. `inputs` has a row of SALTUS_INPUTS values for each time, or is null if there
 * are none. Up to `room` events go to `events`. `saltus_names` has the states' names, and then the inputs'.
 */
saltus_outcome saltus_predict(const double *start, const double *times, long long count, const double *inputs,
                              double *states, saltus_event *events, long long room);
