// Quantised weights times the activations of any number of tokens.
//
// Activations are rounded to 8 bits in blocks of 32, as ggml does. A token's result does not depend on the others.
#include "panel.h"

enum { TILE_TOKENS = LANES == 16 ? 6 : 4 };  // as many as the registers hold

typedef struct {
    int32_t quants[BLOCK / 4];
    int32_t bias[3];  // undoes a panel's added 128: for the first 16 columns, the second, and all
    float scale;
    float sum;
} ActivationBlock;

TEMPLATE int32_t sum_of(__m128i values) {
    values = _mm_hadd_epi32(values, values);
    return _mm_cvtsi128_si32(_mm_hadd_epi32(values, values));
}

static void quantise(const float *values, ActivationBlock *out) {
    // As integers, so that a NaN wins and shows in the result.
    __m256i peaks = _mm256_setzero_si256();
    UNROLL for (int i = 0; i < 4; i++) {
        peaks = _mm256_max_epi32(peaks, load((const uint8_t *)(values + 8 * i)) & _mm256_set1_epi32(INT32_MAX));
    }
    __m128i peak = _mm_max_epi32(_mm256_castsi256_si128(peaks), _mm256_extracti128_si256(peaks, 1));
    peak = _mm_max_epi32(peak, _mm_shuffle_epi32(peak, 0x4e));
    float largest = _mm_cvtss_f32(_mm_castsi128_ps(_mm_max_epi32(peak, _mm_shuffle_epi32(peak, 0xb1))));
    float factor = largest > 1e-30f ? 127 / largest : 0;

    __m256i parts[4];
    UNROLL for (int i = 0; i < 4; i++) parts[i] = _mm256_cvtps_epi32(_mm256_loadu_ps(values + 8 * i) * factor);
    __m256i packed = _mm256_packs_epi16(_mm256_packs_epi32(parts[0], parts[1]), _mm256_packs_epi32(parts[2], parts[3]));
    packed = _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    _mm256_storeu_si256((__m256i *)out->quants, packed);

    __m256i sums = _mm256_madd_epi16(_mm256_maddubs_epi16(BYTES(1), packed), _mm256_set1_epi16(1));
    int32_t first = sum_of(_mm256_castsi256_si128(sums)), second = sum_of(_mm256_extracti128_si256(sums, 1));
    out->bias[0] = -128 * first;
    out->bias[1] = -128 * second;
    out->bias[2] = -128 * (first + second);
    out->scale = largest / 127;
    out->sum = out->scale * (first + second);
}

// Adds, in each lane, the products of four weights and four activations.
TEMPLATE ints dot(ints total, ints weights, int32_t activations) {
#if LANES == 16
    return (ints)_mm512_dpbusd_epi32((__m512i)total, (__m512i)weights, _mm512_set1_epi32(activations));
#elif defined(__AVXVNNI__)
    return (ints)_mm256_dpbusd_avx_epi32((__m256i)total, (__m256i)weights, _mm256_set1_epi32(activations));
#elif HAS_VNNI
    return (ints)_mm256_dpbusd_epi32((__m256i)total, (__m256i)weights, _mm256_set1_epi32(activations));
#else
    __m256i signed_alike = _mm256_sign_epi8(_mm256_set1_epi32(activations), (__m256i)weights);
    __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)weights), signed_alike);
    total += (ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
    __asm__("" : "+x"(total));  // or the compiler regroups the sums, and runs out of registers
    return total;
#endif
}

typedef struct {
    const PanelBlock *panel;
    const ActivationBlock *activations;  // by block, then by token
    int64_t blocks;
    floats (*totals)[VECTORS];  // by token
} Tile;

TEMPLATE void multiply_as(Tile tile, int tokens, Scaling scaling) {
    const int groups = scaling == TWO_SCALES ? 2 : 1, steps = BLOCK / 4 / groups;
    floats totals[TILE_TOKENS][VECTORS];
    UNROLL for (int t = 0; t < tokens; t++) UNROLL for (int v = 0; v < VECTORS; v++) totals[t][v] = tile.totals[t][v];
    const ActivationBlock *in = tile.activations;
    for (const PanelBlock *block = tile.panel; block < tile.panel + tile.blocks; block++, in += TILE_TOKENS) {
        UNROLL for (int group = 0; group < groups; group++) {
            ints sums[TILE_TOKENS][VECTORS];
            UNROLL for (int t = 0; t < tokens; t++) UNROLL for (int v = 0; v < VECTORS; v++) {
                sums[t][v] = (ints){} + (HAS_VNNI ? in[t].bias[groups == 2 ? group : 2] : 0);
            }
            UNROLL for (int step = group * steps; step < (group + 1) * steps; step++) {
                UNROLL for (int t = 0; t < tokens; t++) UNROLL for (int v = 0; v < VECTORS; v++) {
                    sums[t][v] = dot(sums[t][v], block->quants[step][v], in[t].quants[step]);
                }
            }
            UNROLL for (int t = 0; t < tokens; t++) UNROLL for (int v = 0; v < VECTORS; v++) {
                floats scale = (group ? block->extra[v] : block->scales[v]) * in[t].scale;
                totals[t][v] = multiply_add(__builtin_convertvector(sums[t][v], floats), scale, totals[t][v]);
                if (scaling == WITH_MINIMUM) totals[t][v] = multiply_add(-block->extra[v], all(in[t].sum), totals[t][v]);
            }
        }
    }
    UNROLL for (int t = 0; t < tokens; t++) UNROLL for (int v = 0; v < VECTORS; v++) tile.totals[t][v] = totals[t][v];
}

static void multiply(Tile tile, int tokens, Scaling scaling) {
    UNROLL for (int count = 1; count <= TILE_TOKENS; count++) {
        if (tokens != count) continue;
        if (scaling == ONE_SCALE) multiply_as(tile, count, ONE_SCALE);
        if (scaling == WITH_MINIMUM) multiply_as(tile, count, WITH_MINIMUM);
        if (scaling == TWO_SCALES) multiply_as(tile, count, TWO_SCALES);
    }
}

// A last panel that would be short overlaps the one before.
static int64_t first_row(int64_t panel, int64_t rows) { return MIN(panel * PANEL_ROWS, rows - PANEL_ROWS); }

void matmul(struct ggml_tensor *node, int thread, int threads, void *data) {
    Workspace *workspace = data;
    const struct ggml_tensor *weights = node->src[0], *input = node->src[1];
    const int64_t blocks = weights->ne[0] / BLOCK, rows = weights->ne[1], tokens = input->ne[1];
    ActivationBlock *activations = (ActivationBlock *)workspace->shared.bytes;
    for (int64_t token = tokens * thread / threads; token < tokens * (thread + 1) / threads; token++) {
        const float *values = (const float *)((const char *)input->data + token * input->nb[1]);
        ActivationBlock *out = activations + token / TILE_TOKENS * TILE_TOKENS * blocks + token % TILE_TOKENS;
        for (int64_t block = 0; block < blocks; block++) quantise(values + block * BLOCK, out + block * TILE_TOKENS);
    }
    begin_tasks(workspace, threads);

    PanelBlock panel[PANEL_BLOCKS];
    floats (*totals)[VECTORS] = scratch_of(workspace, thread);
    // A thread takes its next rows ahead of time, to fetch it; but not its first, or a few threads would take all.
    for (int64_t task = thread, next; task * PANEL_ROWS < rows; task = next) {
        next = threads + take_task(workspace);
        const int64_t row = first_row(task, rows);
        memset(totals, 0, tokens * sizeof *totals);
        for (int64_t block = 0; block < blocks; block += PANEL_BLOCKS) {
            const Source source = {weights, row, first_row(next, rows), block, MIN(PANEL_BLOCKS, blocks - block)};
            const Scaling scaling = unpack(source, panel);
            for (int64_t token = 0; token < tokens; token += TILE_TOKENS) {
                Tile tile = {panel, activations + token * blocks + block * TILE_TOKENS, source.blocks, totals + token};
                multiply(tile, MIN(TILE_TOKENS, tokens - token), scaling);
            }
        }
        for (int64_t token = 0; token < tokens; token++) {
            memcpy((float *)((char *)node->data + token * node->nb[1]) + row, totals[token], sizeof *totals);
        }
    }
}

EXPORTED bool kernels_multiply(enum ggml_type type) {
#define X(known, ...) type == known ||
    return WEIGHT_TYPES(X) false;
#undef X
}

static bool is_matrix(const struct ggml_tensor *tensor) { return tensor->ne[2] == 1 && tensor->ne[3] == 1; }

bool prepare_matmul(const struct ggml_tensor *node, Workspace *workspace) {
    const struct ggml_tensor *weights = node->src[0], *input = node->src[1];
    const bool repacked = weights->extra || weights->view_src, hinted = node->op_params[1];
    if (!kernels_multiply(weights->type) || repacked || hinted || weights->ne[1] < PANEL_ROWS) return false;
    if (!is_matrix(weights) || !is_matrix(input) || input->type != GGML_TYPE_F32 || input->nb[0] != sizeof(float)) {
        return false;
    }
    const size_t blocks = weights->ne[0] / BLOCK, tokens = input->ne[1] + TILE_TOKENS;
    return reserve(workspace, tokens * blocks * sizeof(ActivationBlock), tokens * PANEL_ROWS * sizeof(float));
}
