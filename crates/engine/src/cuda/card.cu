/* All that the kernels need of the hardware. An emulator defines the same names. */
#ifdef __CUDACC__
#define METHOD __device__ __forceinline__
#define TABLE static __device__ const
#define KERNEL(name, Arguments, threads, neighbours) \
    extern "C" __global__ void __launch_bounds__(threads, neighbours) name(const Arguments given)
#define IS_FAR(array) __builtin_assume(__isGlobal(array))

extern __shared__ __align__(32) real near[];

/* The threads of a warp may come to this barrier from different places. */
INLINE void meet_all() { asm volatile("barrier.sync 0;" ::: "memory"); }
INLINE void meet_first(int threads) { asm volatile("bar.sync 1, %0;" ::"r"(threads) : "memory"); }
template <class Number> INLINE Number from_thread(Number own, int thread) { return __shfl_sync(~0u, own, thread); }

/* To 20 bits. */
INLINE double rough_inverse(double x) { asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(x)); return x; }
/* Two to the power that a number's lowest bits hold. */
INLINE double power_in(double x) { return __hiloint2double((__double2loint(x) + 1023) << 20, 0); }

template <bool IS_CACHED> INLINE void load_fragment(real (&a)[4], const real *at) {
#if IS_SINGLE
#define LOAD(hint) asm("ld.global.nc" hint ".v4.f32 {%0, %1, %2, %3}, [%4];" : "=f"(a[0]), "=f"(a[1]), "=f"(a[2]), "=f"(a[3]) : "l"(at))
#else
#define LOAD(hint) asm("ld.global.nc" hint ".v2.f64 {%0, %1}, [%4]; ld.global.nc" hint ".v2.f64 {%2, %3}, [%4 + 512];" \
                       : "=d"(a[0]), "=d"(a[1]), "=d"(a[2]), "=d"(a[3]) : "l"(at))
#endif
    if (IS_CACHED) LOAD(""); else LOAD(".L1::no_allocate");
}

/* Adds the product of 16 by 8 numbers and 8 by 8, which the threads of a warp hold as PTX's mma.m16n8k8 has them. */
INLINE void multiply_fragments(real (&sums)[4], const real (&a)[4], const real (&b)[2]) {
#if __CUDA_ARCH__ < 800
    const int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    UNROLL(8) for (int k = 0; k < 8; k++) UNROLL(4) for (int at = 0; at < 4; at++)
        sums[at] += from_thread(a[k / 4 * 2 + at / 2], 4 * group + k % 4) * from_thread(b[k / 4], 4 * (2 * member + at % 2) + k % 4);
#elif IS_SINGLE
    /* TF32 keeps 11 bits, so each factor is split in two, and three of the four products give f32's accuracy. They are
       summed apart from the total, as the tensor cores round towards zero (Ootomo and Yokota, 2022). */
    unsigned high[6], low[6];
    float part[4] = {0, 0, 0, 0};
    UNROLL(6) for (int k = 0; k < 6; k++) {
        const float whole = k < 4 ? a[k] : b[k - 4];
        high[k] = (__float_as_uint(whole) + 0x1000) & ~0x1fffu, low[k] = __float_as_uint(whole - __uint_as_float(high[k]));
    }
#define MMA(a, b) asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
    : "+f"(part[0]), "+f"(part[1]), "+f"(part[2]), "+f"(part[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[4]), "r"(b[5]))
    MMA(low, high); MMA(high, low); MMA(high, high);
    UNROLL(4) for (int k = 0; k < 4; k++) sums[k] += part[k];
#elif __CUDA_ARCH__ == 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3]) : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
    UNROLL(4) for (int k = 0; k < 4; k++)
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(sums[k % 2 * 2]), "+d"(sums[k % 2 * 2 + 1]) : "d"(a[k]), "d"(b[k / 2]));
#endif
}
#endif

typedef long long Count;

/* The sum over each run of so many threads. */
template <int THREADS, class Number> INLINE Number shared_sum(Number sum) {
    UNROLL(5) for (int apart = THREADS / 2; apart > 0; apart /= 2) sum += OF_THREAD_APART(sum, apart);
    return sum;
}

#if !IS_SINGLE
/* In the Pade form of the CPU's. NVIDIA's own has two branches, and a warp takes both. */
INLINE double branchless_tanh(double x) {
    const double ROUNDER = 6755399441055744.0, size = fabs(x) > 20 ? 20 : fabs(x);
    const double rounded = fma(size, 2.8853900817779268, ROUNDER), power = power_in(rounded);
    const double r = fma(rounded - ROUNDER, -0.34657359027997264, size), square = r * r;
    const double even = fma(fma(fma(square, 1.0 / 10395, 2.0 / 99), square, 5.0 / 11), square, 1.0);
    const double odd = fma(fma(square, 1.0 / 495, 4.0 / 33), square, 1.0) * r;
    const double above = fma(power - 1, even, (power + 1) * odd), below = fma(power + 1, even, (power - 1) * odd);
    const double rough = rough_inverse(below), error = fma(-below, rough, 1.0);
    return copysign(above * fma(fma(error, error, error), rough, rough), x);
}
#define tanh branchless_tanh
#endif
