/* The names of the engine's card.cu, with a coroutine for each thread. */
#define _XOPEN_SOURCE 700
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define INLINE static inline
#define METHOD
#define TABLE static const
#define UNROLL(times)
#define IS_FAR(array)
#define __align__(bytes) alignas(bytes)
#define __shared__
#define KERNEL(name, Arguments, most_threads, neighbours) \
    static void name##_thread(const Arguments &given); \
    extern "C" bool name(const void *words, size_t count, size_t blocks, size_t threads, size_t near_bytes) { \
        static Arguments given; \
        if (8 * count != sizeof given || threads != most_threads) return false; \
        memcpy(&given, words, sizeof given); \
        return launch([] { name##_thread(given); }, blocks, threads, near_bytes); \
    } \
    static void name##_thread(const Arguments &given)

enum { MOST_THREADS = 256, STACK = 1 << 22, ALL = MOST_THREADS / 32, FIRST, BARRIERS, RUNS = -1, ENDED = -2 };
static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
alignas(32) static real near[1 << 14];
static ucontext_t scheduler, contexts[MOST_THREADS];
static int waits_at[MOST_THREADS], arrived[BARRIERS];
static bool is_sound;
static void (*body)();

static void meet(int barrier, int threads) {
    const unsigned own = threadIdx.x;
    waits_at[own] = barrier;
    if (++arrived[barrier] == threads) {
        arrived[barrier] = 0;
        for (unsigned other = 0; other < blockDim.x; other++) if (waits_at[other] == barrier) waits_at[other] = RUNS;
    }
    swapcontext(contexts + own, &scheduler);
}

static bool launch(void (*kernel)(), size_t blocks, size_t threads, size_t near_bytes) {
    char *stacks = (char *)malloc(threads * STACK);
    body = kernel, is_sound = true, gridDim.x = blocks, blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        memset(near, 0xff, sizeof near);
        for (unsigned own = 0; own < threads; own++) {
            getcontext(contexts + own);
            contexts[own].uc_stack.ss_sp = stacks + (size_t)own * STACK, contexts[own].uc_stack.ss_size = STACK;
            contexts[own].uc_link = &scheduler, waits_at[own] = RUNS;
            makecontext(contexts + own, [] { body(), waits_at[threadIdx.x] = ENDED; }, 0);
        }
        for (unsigned round = 0, ran = 1; ran; round++) {
            ran = 0;
            for (unsigned k = 0; k < threads; k++) {
                threadIdx.x = round % 3 ? k : threads - 1 - k;
                if (waits_at[threadIdx.x] == RUNS) ran = 1, swapcontext(&scheduler, contexts + threadIdx.x);
            }
        }
        for (unsigned own = 0; own < threads; own++) is_sound &= waits_at[own] == ENDED;
        for (size_t byte = near_bytes; byte < near_bytes + 256; byte++) is_sound &= ((unsigned char *)near)[byte] == 0xff;
    }
    free(stacks);
    return is_sound;
}

INLINE void meet_all() { meet(ALL, blockDim.x); }
INLINE void meet_first(int threads) { meet(FIRST, threads); }

/* Shows a thread's numbers to its warp, and gives those of the whole warp. Two tables take turns, as a thread may be one
   exchange ahead. */
typedef double Shown[6];
static const Shown *exchange(const Shown &own) {
    static Shown tables[2][MOST_THREADS];
    static int turns[MOST_THREADS];
    Shown *table = tables[turns[threadIdx.x] ^= 1];
    memcpy(table + threadIdx.x, own, sizeof own);
    meet(threadIdx.x / 32, 32);
    return table + threadIdx.x / 32 * 32;
}

template <class Number> INLINE Number from_thread(Number own, int thread) { return exchange({(double)own})[thread][0]; }

#define OF_THREAD_APART(own, apart) from_thread(own, (threadIdx.x % 32) ^ apart)

INLINE void multiply_fragments(real (&sums)[4], const real (&a)[4], const real (&b)[2]) {
    const Shown *all = exchange({a[0], a[1], a[2], a[3], b[0], b[1]});
    const int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    for (int k = 0; k < 8; k++)
        for (int at = 0; at < 4; at++)
            sums[at] += all[4 * group + k % 4][k / 4 * 2 + at / 2] * all[4 * (2 * member + at % 2) + k % 4][4 + k / 4];
}

template <bool IS_CACHED> INLINE void load_fragment(real (&a)[4], const real *at) {
    const int AT_ONCE = 16 / sizeof(real);
    is_sound &= (size_t)at % 16 == 0;
    for (int k = 0; k < 4; k++) a[k] = at[k / AT_ONCE * AT_ONCE * 32 + k % AT_ONCE];
}

template <class Number> INLINE Number atomicAdd(Number *at, Number more) { return (*at += more) - more; }
template <class Number> INLINE void atomicMax(Number *at, Number other) { *at = other > *at ? other : *at; }

INLINE double rough_inverse(double x) { return (float)(1 / x); }

INLINE double power_in(double x) {
    int low;
    memcpy(&low, &x, sizeof low);
    return __builtin_ldexp(1.0, low);
}
