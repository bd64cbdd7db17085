/* What the generated functions call. The same text is C99 and CUDA C. */
#ifdef __CUDACC__
#define ROUTINE static __device__ __noinline__
#define HELPER static __device__ inline
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(times) PRAGMA(unroll times)
#define INLINE static __device__ __forceinline__
#define OF_THREAD_APART(own, apart) __shfl_xor_sync(~0u, own, apart)
#define INVERSE_ROOT rsqrt
#define INFINITE __longlong_as_double(0x7ff0000000000000LL)
#else
#include <math.h>
#define ROUTINE static
#define HELPER static inline
#define UNROLL(times)
#define INLINE static inline
#ifndef OF_THREAD_APART
#define OF_THREAD_APART(own, apart) (own)
#endif
#define INVERSE_ROOT(x) (1 / sqrt(x))
#define INFINITE HUGE_VAL
#endif
#define EPSILON 2.220446049250313e-16

HELPER real sign_of(real x) { return x > 0 ? 1 : x < 0 ? -1 : x; }

/* Of two rows, of which each of so many neighbouring threads has a part. */
INLINE real dot_of(const real *a, const real *b, int size, int threads) {
    real sum = 0;
    UNROLL(8) for (int k = 0; k < size; k++) sum += a[k] * b[k];
    UNROLL(5) for (int apart = threads / 2; apart > 0; apart /= 2) sum += OF_THREAD_APART(sum, apart);
    return sum;
}

/* Overwrites x with the solution of x m m' = x, and m with orthogonal rows. A dependent row is left out. */
INLINE void gram_solve(real *m, int rows, int cols, int threads, real *x, real *triangle) {
    UNROLL(8) for (int i = 1; i < rows; i++) triangle[i * rows + i] = dot_of(m + i * cols, m + i * cols, cols, threads);
    UNROLL(8) for (int i = 0; i < rows; i++) {
        const real *row = m + i * cols, left = dot_of(row, row, cols, threads);
        UNROLL(8) for (int j = i + 1; j < rows; j++) triangle[j * rows + i] = dot_of(row, m + j * cols, cols, threads);
        const real inverse = left > ROUNDOFF * (i > 0 ? triangle[i * rows + i] : left) ? INVERSE_ROOT(left) : 0;
        triangle[i * rows + i] = inverse, x[i] *= inverse;
        UNROLL(8) for (int j = i + 1; j < rows; j++) {
            const real overlap = triangle[j * rows + i] *= inverse;
            x[j] -= overlap * x[i];
            UNROLL(8) for (int k = 0; k < cols; k++) m[j * cols + k] -= overlap * inverse * row[k];
        }
    }
    UNROLL(8) for (int i = rows - 1; i >= 0; i--) {
        UNROLL(8) for (int j = i + 1; j < rows; j++) x[i] -= triangle[j * rows + i] * x[j];
        x[i] *= triangle[i * rows + i];
    }
}

/* Overwrites x with the solution of a x = x, by elimination with the largest pivots. */
HELPER void square_solve(real *a, int size, real *x) {
    for (int k = 0; k < size; k++) {
        int best = k;
        for (int i = k; i < size; i++) best = fabs(a[i * size + k]) > fabs(a[best * size + k]) ? i : best;
        for (int j = 0; j <= size; j++) {
            real *own = j < size ? a + k * size + j : x + k, *other = j < size ? a + best * size + j : x + best;
            real held = *own;
            *own = *other;
            *other = held;
        }
        for (int i = 0; i < size; i++) {
            real factor = i == k ? 0 : a[i * size + k] / a[k * size + k];
            for (int j = k; j < size; j++) a[i * size + j] -= factor * a[k * size + j];
            x[i] -= factor * x[k];
        }
    }
    for (int k = 0; k < size; k++) x[k] /= a[k * size + k];
}
