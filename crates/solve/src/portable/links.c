/* A link of the tape is one of these, or else the number of the guard that it crosses. */
enum { SETTLING = -2, ADVANCE };
enum { NO_OUTPUT, SAMPLE, EVENT_TIME };
