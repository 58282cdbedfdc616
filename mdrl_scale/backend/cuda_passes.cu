// The GPU's fused passes. `Kernels` in kernels.py says what each computes.
//
// A thread owns one column, and every `slots`-th row of it, so that neighbouring threads read
// neighbouring numbers whatever the width. It writes its float64 sums to cells of its own, as
// sums[line][column][slot], for cupy to add. With no atomics and no shared memory there is nothing
// to race for, and every run rounds alike.

typedef long long Index;

#define KERNEL(name, ...) \
    extern "C" __global__ void name(Index rows, int width, int slots, double* sums, __VA_ARGS__)
#define THIS_THREAD                                                   \
    const Index thread = (Index)blockIdx.x * blockDim.x + threadIdx.x; \
    const Index c = thread % width, slot = thread / width;            \
    if (slot >= slots) return
#define EACH_ROW for (Index i = slot, at = i * width + c; i < rows; i += slots, at = i * width + c)
#define SCALAR(line) scalars[(line) * width + c]
#define SUM(line) sums[((line) * (Index)width + c) * slots + slot]

KERNEL(add_rows, const int* starts, const int* columns, const float* x, float* out) {
    THIS_THREAD;
    EACH_ROW {
        float total = 0;
        for (int edge = starts[i]; edge < starts[i + 1]; ++edge)
            total += x[(Index)columns[edge] * width + c];
        out[at] = total;
    }
}

// `own` is this block's rows of p. Where `sparse` is 0, q holds W p already.
KERNEL(apply, int sparse, const int* starts, const int* columns, const float* weights,
       const float* diagonal, const float* inverse, int bordered, const float* border,
       const float* p, const float* own, float* q) {
    THIS_THREAD;
    double pq = 0, up = 0, vp = 0;
    EACH_ROW {
        const float here = own[at];
        float total = diagonal[i] * here;
        if (inverse[i] == 0)
            total = 0;
        else if (!sparse)
            total -= q[at];
        else
            for (int edge = starts[i]; edge < starts[i + 1]; ++edge)
                total += weights[edge] * (here - p[(Index)columns[edge] * width + c]);
        q[at] = total;
        pq += (double)here * total;
        if (bordered) {
            up += (double)border[2 * i] * here;
            vp += (double)border[2 * i + 1] * here;
        }
    }
    SUM(0) = pq;
    SUM(1) = up;
    SUM(2) = vp;
}

KERNEL(descend, const float* scalars, const float* inverse, int bordered, const float* border,
       const float* q, float* r) {
    THIS_THREAD;
    const float step = SCALAR(0), a = SCALAR(1), b = SCALAR(2);
    double total = 0;
    EACH_ROW {
        float change = q[at];
        if (bordered) change += a * border[2 * i] + b * border[2 * i + 1];
        const float next = inverse[i] == 0 ? 0.0f : r[at] - step * change;
        r[at] = next;
        total += (double)next * (inverse[i] * next);
    }
    SUM(0) = total;
}

KERNEL(advance, const float* scalars, const float* inverse, const int* groups,
       const float* coarse, const float* r, float* p, float* x) {
    THIS_THREAD;
    const float step = SCALAR(0), keep = SCALAR(1);
    double zz = 0, xx = 0;
    EACH_ROW {
        float z = inverse[i] * r[at];
        if (groups[i] >= 0) z += coarse[(Index)groups[i] * width + c];
        const float old = p[at], next = x[at] + step * old;
        x[at] = next;
        p[at] = z + keep * old;
        zz += (double)z * z;
        xx += (double)next * next;
    }
    SUM(0) = zz;
    SUM(1) = xx;
}

KERNEL(lift, const float* inverse, const int* groups, const float* coarse, const float* r,
       float* out) {
    THIS_THREAD;
    EACH_ROW {
        const float above = groups[i] >= 0 ? coarse[(Index)groups[i] * width + c] : 0.0f;
        out[at] = inverse[i] * r[at] + above;
    }
}

KERNEL(dots, const float* left, const float* right) {
    THIS_THREAD;
    double total = 0;
    EACH_ROW total += (double)left[at] * right[at];
    SUM(0) = total;
}

KERNEL(recur, const float* scalars, const float* inverse, int bordered, const float* border,
       const float* q, const float* p, float* x) {
    THIS_THREAD;
    const float a = SCALAR(0), b = SCALAR(1), of_q = SCALAR(2), of_p = SCALAR(3), of_x = SCALAR(4);
    double total = 0;
    EACH_ROW {
        float next = 0;
        if (inverse[i] != 0) {
            next = q[at];
            if (bordered) next += a * border[2 * i] + b * border[2 * i + 1];
            next = of_q * (inverse[i] * next) + of_p * p[at] + of_x * x[at];
            total += (double)next * next / inverse[i];
        }
        x[at] = next;
    }
    SUM(0) = total;
}

// One column wide. The block's rows start at row `first` of the graph.
KERNEL(adopt, const int* starts, const int* columns, const float* weights, int first,
       const int* groups, float share, int* out) {
    THIS_THREAD;
    EACH_ROW {
        int choice = groups[first + i];
        if (choice < 0) {
            float largest = 0, best = 0;
            for (int edge = starts[i]; edge < starts[i + 1]; ++edge) {
                const int group = groups[columns[edge]];
                const float weight = columns[edge] != first + i ? weights[edge] : 0.0f;
                if (weight > largest) largest = weight;
                if (group >= 0 && weight > best) {
                    choice = group;
                    best = weight;
                }
            }
            if (best < share * largest) choice = -1;
        }
        out[at] = choice;
    }
}

// One column wide. Names each edge by its pair of groups, or by -1 if it stays within one.
KERNEL(pair_groups, const int* starts, const int* columns, int first, const int* groups,
       Index count, Index* pairs) {
    THIS_THREAD;
    EACH_ROW {
        const Index from = groups[first + at];
        for (int edge = starts[i]; edge < starts[i + 1]; ++edge) {
            const Index to = groups[columns[edge]];
            pairs[edge] = from < 0 || to < 0 || from == to ? -1 : from * count + to;
        }
    }
}
