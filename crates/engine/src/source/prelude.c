/* What the generated functions call. The same text is C99 and CUDA C. */
#ifdef __CUDACC__
#define ROUTINE static __device__ __noinline__
#define HELPER static __device__ inline
#define INFINITE __longlong_as_double(0x7ff0000000000000LL)
#else
#include <math.h>
#define ROUTINE static
#define HELPER static inline
#define INFINITE HUGE_VAL
#endif
#define EPSILON 2.220446049250313e-16

HELPER double sign_of(double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }

HELPER double dot_of(const double *a, const double *b, int size) {
    double sum = 0;
    for (int k = 0; k < size; k++) sum += a[k] * b[k];
    return sum;
}

/* Overwrites x with the solution of x m m' = x, and m with its orthonormal rows. A dependent row is left out. */
HELPER void gram_solve(double *m, int rows, int cols, double *x, double *triangle) {
    for (int i = 0; i < rows; i++) {
        double *row = m + i * cols, whole = dot_of(row, row, cols);
        for (int j = 0; j < i; j++) {
            double overlap = triangle[i * rows + j] = dot_of(m + j * cols, row, cols);
            for (int k = 0; k < cols; k++) row[k] -= overlap * m[j * cols + k];
        }
        double left = dot_of(row, row, cols), inverse = left > EPSILON * whole ? 1 / sqrt(left) : 0;
        for (int k = 0; k < cols; k++) row[k] *= inverse;
        triangle[i * rows + i] = inverse;
        x[i] = (x[i] - dot_of(triangle + i * rows, x, i)) * inverse;
    }
    for (int i = rows - 1; i >= 0; i--) {
        for (int j = i + 1; j < rows; j++) x[i] -= triangle[j * rows + i] * x[j];
        x[i] *= triangle[i * rows + i];
    }
}

/* Overwrites x with the solution of a x = x, by elimination with the largest pivots. */
HELPER void square_solve(double *a, int size, double *x) {
    for (int k = 0; k < size; k++) {
        int best = k;
        for (int i = k; i < size; i++) best = fabs(a[i * size + k]) > fabs(a[best * size + k]) ? i : best;
        for (int j = 0; j <= size; j++) {
            double *own = j < size ? a + k * size + j : x + k, *other = j < size ? a + best * size + j : x + best;
            double held = *own;
            *own = *other;
            *other = held;
        }
        for (int i = 0; i < size; i++) {
            double factor = i == k ? 0 : a[i * size + k] / a[k * size + k];
            for (int j = k; j < size; j++) a[i * size + j] -= factor * a[k * size + j];
            x[i] -= factor * x[k];
        }
    }
    for (int k = 0; k < size; k++) x[k] /= a[k * size + k];
}
