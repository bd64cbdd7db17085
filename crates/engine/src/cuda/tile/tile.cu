/* What the functions of a tile's programs call. */

/* What the round in hand is about. It is not passed on, as that would keep registers from the functions. */
static __shared__ struct {
    real *far;
    const real *shared;
    /* A bit for each lane that has a part in it, and whether the block's sums have yet to be begun. */
    unsigned live;
    int is_fresh;
} tile;
#define TILE real *const far = tile.far; const real *const shared = tile.shared; IS_FAR(far); IS_FAR(shared)

/* The thread's number, counted from another. */
INLINE unsigned counted_from(unsigned first) { return threadIdx.x - first + (threadIdx.x < first ? WORKERS : 0); }
HELPER void meet_workers() { meet_first(WORKERS); }

/* A thread's share of the multiprocessor's, which gives them out to four warps at a time. */
enum { SHARE = 512 / ((NEIGHBOURS * (WORKERS / 32 + 1) + 3) / 4) / 8 * 8, REGISTERS = SHARE < 128 ? SHARE : 128 };

template <int LANE, int ROW, int COL> struct Steps { enum { lane = LANE, row = ROW, col = COL }; };
struct __align__(2 * sizeof(real)) Pair { real x, y; };
/* The places of a row of each factor, negative if they are far, and their steps between lanes. */
struct __align__(16) Term { int a, a_lane, b, b_lane; };

/* A warp's A by B fragments of a product, each of 16 by 8 numbers. A thread has those in its `group`'s row and eight
   further, and in its `member`'s two columns. */
template <int A, int B> struct Block {
    real sums[A][B][4];

    METHOD Block() { UNROLL(64) for (int k = 0; k < 4 * A * B; k++) sums[k / 4 / B][k / 4 % B][k % 4] = 0; }

    METHOD void add(const real (&a)[A][4], const real (&b)[B][2]) {
        UNROLL(8) for (int j = 0; j < B; j++) UNROLL(2) for (int i = 0; i < A; i++) multiply_fragments(sums[i][j], a[i], b[j]);
    }
};

/* out = x w, where each lane has ROWS rows of x. The packed matrix is the left factor, so eight rows cost what one does. */
template <int ROWS, int DEPTH, int COLS, int A, int B, bool IS_CACHED, bool IS_PAIRED, class In, class Out>
INLINE void dense(unsigned thread, const real *x, const real *packed, real *out) {
    const unsigned ALL = LANES * ROWS, SLICES = (DEPTH + 7) / 8, ACROSS = (COLS + 16 * A - 1) / (16 * A), DOWN = (ALL + 8 * B - 1) / (8 * B);
    /* Loads that are under way together hide each other's wait, as far as there are registers for them. */
    const int WORDS = sizeof(real) / 4, SPARE = (REGISTERS - 48 - 4 * A * B * WORDS) / ((4 * A + 2 * B) * WORDS);
    const int ROUNDS = SPARE < 2 ? SLICES : (SLICES - 1) / (SPARE < 2 ? 1 : SPARE) + 1, AHEAD = (SLICES - 1) / ROUNDS + 1;
    const unsigned group = thread % 32 / 4, member = thread % 4;
    for (unsigned block = thread / 32; block < ACROSS * DOWN; block += WORKERS / 32) {
        const unsigned first_col = block % ACROSS * 16 * A, first_row = block / ACROSS * 8 * B;
        const real *weights = packed + first_col * 8 * SLICES + thread % 32 * (16 / sizeof(real));
        unsigned starts[B];
        UNROLL(8) for (int j = 0; j < B; j++) {
            unsigned row = first_row + 8 * j + group;
            row = ALL % (8 * B) == 0 || row < ALL ? row : ALL - 1;
            starts[j] = row / ROWS * In::lane + row % ROWS * In::row + 2 * member * In::col;
        }
        Block<A, B> own;
        UNROLL(1) for (unsigned first = 0; first < SLICES; first += AHEAD) {
            real a[AHEAD][A][4];
            UNROLL(32) for (int k = 0; k < AHEAD; k++) UNROLL(2) for (int i = 0; i < A; i++)
                if (SLICES % AHEAD == 0 || first + k < SLICES) load_fragment<IS_CACHED>(a[k][i], weights + (i * SLICES + first + k) * 128);
            UNROLL(32) for (int k = 0; k < AHEAD; k++) {
                if (SLICES % AHEAD != 0 && first + k >= SLICES) break;
                const unsigned depth = 8 * (first + k) + 2 * member;
                real b[B][2];
                UNROLL(8) for (int j = 0; j < B; j++) {
                    const real *at = x + starts[j] + 8 * (first + k) * In::col;
                    Pair pair = {0, 0};
                    if (DEPTH % 8 == 0 || depth < DEPTH) { if (IS_PAIRED) pair = *(const Pair *)at; else pair.x = *at; }
                    if (!IS_PAIRED && (DEPTH % 8 == 0 || depth + 1 < DEPTH)) pair.y = at[In::col];
                    b[j][0] = pair.x, b[j][1] = pair.y;
                }
                own.add(a[k], b);
            }
        }
        UNROLL(8) for (int j = 0; j < B; j++) UNROLL(8) for (int k = 0; k < 4 * A; k++) {
            const unsigned row = first_row + 8 * j + 2 * member + k % 2, col = first_col + k / 2 * 8 + group;
            if (row < ALL && col < COLS) out[row / ROWS * Out::lane + row % ROWS * Out::row + col] = own.sums[k / 4][j][k % 4];
        }
    }
}

/* Adds to the sums the outer product of each term's two rows, for each live lane. */
template <int ROWS, int COLS, int COUNT, int A, int B>
INLINE void add_products(unsigned thread, real *far, unsigned live, bool is_fresh, const Term *terms, real *sums) {
    const unsigned DOWN = (ROWS + 16 * A - 1) / (16 * A), ACROSS = (COLS + 8 * B - 1) / (8 * B), DEPTH = COUNT * LANES;
    const unsigned group = thread % 32 / 4, member = thread % 4;
    for (unsigned block = thread / 32; block < ACROSS * DOWN; block += WORKERS / 32) {
        const unsigned first_row = block / ACROSS * 16 * A + group, first_col = block % ACROSS * 8 * B;
        Block<A, B> own;
        UNROLL(2) for (unsigned first = 0; first < DEPTH; first += 8) {
            real a[A][4], b[B][2];
            UNROLL(2) for (int half = 0; half < 2; half++) {
                const unsigned depth = first + 4 * half + member, lane = depth % LANES;
                const bool counts = depth < DEPTH && live >> lane & 1;
                const Term term = terms[depth < DEPTH ? depth / LANES : 0];
                const real *left = (term.a < 0 ? far + ~term.a : near + term.a) + lane * term.a_lane + first_row;
                const real *right = (term.b < 0 ? far + ~term.b : near + term.b) + lane * term.b_lane + first_col + group;
                UNROLL(4) for (int i = 0; i < 2 * A; i++)
                    a[i / 2][2 * half + i % 2] = counts && (ROWS % (16 * A) == 0 || first_row + 8 * i < ROWS) ? left[8 * i] : 0;
                UNROLL(8) for (int j = 0; j < B; j++)
                    b[j][half] = counts && (COLS % (8 * B) == 0 || first_col + group + 8 * j < COLS) ? right[8 * j] : 0;
            }
            own.add(a, b);
        }
        UNROLL(4) for (int i = 0; i < 2 * A; i++) {
            const unsigned row = first_row + 8 * i, col = first_col + 2 * member;
            real *at = sums + row * COLS + col;
            Pair before[B];
            UNROLL(8) for (int j = 0; j < B; j++) {
                before[j].x = before[j].y = 0;
                if (is_fresh || row >= ROWS || col + 8 * j >= COLS) continue;
                if (COLS % 2 == 0) before[j] = *(Pair *)(at + 8 * j);
                else before[j].x = at[8 * j], before[j].y = col + 8 * j + 1 < COLS ? at[8 * j + 1] : 0;
            }
            UNROLL(8) for (int j = 0; j < B; j++) {
                const Pair after = {before[j].x + own.sums[i / 2][j][i % 2 * 2], before[j].y + own.sums[i / 2][j][i % 2 * 2 + 1]};
                if (row >= ROWS || col + 8 * j >= COLS) continue;
                if (COLS % 2 == 0) *(Pair *)(at + 8 * j) = after;
                else if (at[8 * j] = after.x, col + 8 * j + 1 < COLS) at[8 * j + 1] = after.y;
            }
        }
    }
}
