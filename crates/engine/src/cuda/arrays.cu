/* Kernels on whole arrays, which every module has. */
struct Gathering { Count count, inputs; const real *given, *constants; const unsigned *origins; real *shared; };

KERNEL(gather, Gathering, 256, 1) {
    const Count at = (Count)blockIdx.x * 256 + threadIdx.x;
    if (at >= given.count) return;
    const Count origin = given.origins[at];
    given.shared[at] = origin < given.inputs ? given.given[origin] : given.constants[origin - given.inputs];
}

/* Adds the blocks' sums in a fixed order, `width` sums to a block of its own. The verdict is the first total, and a number
   that is set to one if the square of any is not finite. */
struct Totalling { Count count, width, blocks, far_size; const real *far; const unsigned *places; real *totals; double *verdict; };

KERNEL(total, Totalling, 256, 1) {
    static __shared__ double parts[256];
    const Count at = blockIdx.x * given.width + threadIdx.x % given.width, depth = 256 / given.width;
    double sum = 0;
    if (at < given.count) {
        const real *own = given.far + given.places[at];
        UNROLL(8) for (Count block = threadIdx.x / given.width; block < given.blocks; block += depth) sum += own[block * given.far_size];
    }
    parts[threadIdx.x] = sum;
    meet_all();
    if (threadIdx.x >= given.width || at >= given.count) return;
    for (int part = 1; part < depth; part++) sum += parts[threadIdx.x + part * given.width];
    const real total = given.totals[at] = sum;
    if (at == 0) given.verdict[0] = total;
    if (!(total * total < (real)INFINITE)) given.verdict[1] = 1;
}
