/* A guard along a step, as a polynomial in Bernstein form. Its coefficients bound it, so no root can hide. */
typedef struct { double c[TERMS]; } Polynomial;

HELPER Polynomial polynomial_of(const double *coefficients, double sign, double shift) {
    Polynomial p;
    for (int k = 0; k < TERMS; k++) p.c[k] = sign * coefficients[k] - shift;
    return p;
}

/* The least coefficient times the sign. */
HELPER double hull(const Polynomial *p, double sign) {
    double least = INFINITE;
    for (int k = 0; k < TERMS; k++) least = fmin(least, sign * p->c[k]);
    return least;
}

HELPER double value_at(Polynomial p, double x, double *slope) {
    for (int count = TERMS - 1; count > 1; count--)
        for (int k = 0; k < count; k++) p.c[k] += x * (p.c[k + 1] - p.c[k]);
    *slope = (TERMS - 1) * (p.c[1] - p.c[0]);
    return p.c[0] * (1 - x) + p.c[1] * x;
}

HELPER Polynomial half(Polynomial right, int is_right) {
    Polynomial left = right;
    for (int round = 1; round < TERMS; round++) {
        for (int k = 0; k < TERMS - round; k++) right.c[k] = 0.5 * (right.c[k] + right.c[k + 1]);
        left.c[round] = right.c[0];
    }
    return is_right ? right : left;
}

HELPER double only_root(const Polynomial *p) {
    int k = 1;
    while (p->c[k] > 0) k++;
    double low = 0, high = 1, x = (k + p->c[k] / (p->c[k - 1] - p->c[k])) / (TERMS - 1), slope;
    for (int round = 0; round < 200; round++) {
        double value = value_at(*p, x, &slope), next = x - value / slope;
        if (value == 0) return x;
        if (fabs(next - x) <= 1e-10 * x) return fmin(fmax(next, 0.0), 1.0);
        if (value > 0) low = x; else high = x;
        x = low < next && next < high ? next : 0.5 * (low + high);
    }
    return x;
}

/* Where it first passes zero on its way below -band, or infinity. The bits of `place` are the halves taken. */
ROUTINE double first_fall(Polynomial whole, double band) {
    long long place = 0;
    for (int depth = 0;;) {
        Polynomial p = whole;
        for (int level = depth - 1; level >= 0; level--) p = half(p, (int)(place >> level & 1));
        if (hull(&p, 1) >= -band) {
            for (; place & 1; depth--) place >>= 1;
            if (depth == 0) return INFINITE;
            place++;
            continue;
        }
        double first = p.c[0], last = p.c[TERMS - 1];
        int rises = fabs(first) <= band && p.c[1] > band, changes = 0;
        for (int k = rises; k + 1 < TERMS; k++) changes += (p.c[k] > 0) != (p.c[k + 1] > 0);
        if ((first > 0 || rises) && last < -band && changes == 1) return ldexp(place + only_root(&p), -depth);
        if (first < -band || (last < -band && -hull(&p, -1) <= band) || depth == 50) return ldexp((double)place, -depth);
        place *= 2;
        depth++;
    }
}
