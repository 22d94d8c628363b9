/* The vector operations that every kernel is written in.
 *
 * setup.py compiles each kernel once per instruction set. Arithmetic uses the vector extensions
 * of GCC and Clang, which every set shares; intrinsics appear only where those fall short.
 *
 * The build names the set with FASTVEC_AVX512, FASTVEC_AVX2 or FASTVEC_NEON, and none means the
 * baseline. FASTVEC_DOTPROD adds Arm's dot product of bytes to NEON. The compiler's own macros
 * would also follow a user's flags.
 */
#ifndef FASTVEC_SIMD_H
#define FASTVEC_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "The kernels rely on NaN and on the order of sums. Build them without -ffast-math."
#endif

#if defined(FASTVEC_AVX512)
#define LANES 16
#define REGISTERS 32
#elif defined(FASTVEC_AVX2)
#define LANES 8
#define REGISTERS 16
#elif defined(FASTVEC_NEON)
#define LANES 4
#define REGISTERS 32
#else
#define LANES 4
#define REGISTERS 16
#endif

/* X86(name) is the intrinsic of that name for this width of vector, such as _mm256_name. */
#if defined(FASTVEC_AVX512) || defined(FASTVEC_AVX2)
#include <immintrin.h>
#define X86(name) X86_NAME(LANES, name)
#define X86_NAME(lanes, name) X86_PASTE(lanes, name)
#define X86_PASTE(lanes, name) X86_##lanes(name)
#define X86_16(name) _mm512_##name
#define X86_8(name) _mm256_##name
#elif defined(__SSE2__)
#include <emmintrin.h>
#define X86(name) _mm_##name
#elif defined(FASTVEC_NEON)
#include <arm_neon.h>
#endif

/* Kernels pass block sizes as constant arguments and rely on inlining to keep a block in
 * registers, so from here on Cython's `inline` is an order and not a hint. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#define OP static CYTHON_INLINE

typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef int32_t vint __attribute__((vector_size(4 * LANES)));
typedef uint32_t vuint __attribute__((vector_size(4 * LANES)));
typedef float vfloat_unaligned __attribute__((vector_size(4 * LANES), aligned(4)));

/* EACH_LANE(f, x) is the list f(0, x), f(1, x)... with an item for each lane. */
#if LANES == 16
#define EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x), \
    f(8, x), f(9, x), f(10, x), f(11, x), f(12, x), f(13, x), f(14, x), f(15, x)
#elif LANES == 8
#define EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x)
#else
#define EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x)
#endif
#define SAME(lane, x) (x)
#define LANE_BIT(lane, x) (1 << lane)

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vint){__VA_ARGS__})
#endif

/* The processor */

#if defined(__x86_64__)
#define HAS(feature) __builtin_cpu_supports(feature)
OP int cpu_has_avx2(void) { return HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"); }
OP int cpu_has_avx512(void) {
    return cpu_has_avx2() && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") &&
           HAS("avx512vl") && HAS("avx512vnni");
}
#else
OP int cpu_has_avx2(void) { return 0; }
OP int cpu_has_avx512(void) { return 0; }
#endif

OP int cpu_has_neon(void) {
#if defined(__aarch64__)
    return 1;
#else
    return 0;
#endif
}

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
OP int cpu_has_dotprod(void) { return getauxval(AT_HWCAP) >> 20 & 1; } /* HWCAP_ASIMDDP */
#elif defined(__APPLE__)
OP int cpu_has_dotprod(void) { return cpu_has_neon(); } /* Every Arm Mac has it. */
#else
OP int cpu_has_dotprod(void) { return 0; }
#endif

OP void prefetch(const void *address) { __builtin_prefetch(address, 0); }
OP void prefetch_to_write(const void *address) { __builtin_prefetch(address, 1); }

OP int count_bits(uint64_t bits) { return __builtin_popcountll(bits); }

/* The index of the lowest or highest set bit. `bits` must not be zero. */
OP int lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }
OP int highest_bit(uint64_t bits) { return 63 - __builtin_clzll(bits); }

/* Loads, stores and arithmetic. The operators + - * / apply to vfloat too. */

OP vfloat v_fill(float x) { return (vfloat){EACH_LANE(SAME, x)}; }
OP vfloat v_zero(void) { return v_fill(0); }
OP vfloat v_load(const float *from) { return *(const vfloat_unaligned *)from; }
OP void v_store(float *to, vfloat x) { *(vfloat_unaligned *)to = x; }

/* Lane i is yes[i] where mask[i] is all ones, and no[i] where it is zero. */
OP vfloat v_where(vint mask, vfloat yes, vfloat no) {
    return (vfloat)((mask & (vint)yes) | (~mask & (vint)no));
}

/* Lane i is yes[i] if bit i is set, and no[i] otherwise. */
OP vfloat v_select(uint32_t bits, vfloat yes, vfloat no) {
#if LANES == 16
    return _mm512_mask_blend_ps((__mmask16)bits, no, yes);
#else
    return v_where(((vint){EACH_LANE(LANE_BIT, 0)} & (int32_t)bits) != 0, yes, no);
#endif
}

/* The minimum and the maximum of x and limit in each lane. Both return x where it is NaN, so that
 * a clamp cannot hide a divergence. */
#if defined(X86)
OP vfloat v_at_most(vfloat x, vfloat limit) { return X86(min_ps)(limit, x); }
OP vfloat v_at_least(vfloat x, vfloat limit) { return X86(max_ps)(limit, x); }
#elif defined(FASTVEC_NEON)
OP vfloat v_at_most(vfloat x, vfloat limit) { return vminq_f32(limit, x); }
OP vfloat v_at_least(vfloat x, vfloat limit) { return vmaxq_f32(limit, x); }
#else
OP vfloat v_at_most(vfloat x, vfloat limit) { return v_where(x > limit, limit, x); }
OP vfloat v_at_least(vfloat x, vfloat limit) { return v_where(x < limit, limit, x); }
#endif

/* About 1 / x: to 12 bits or more. */
OP vfloat v_reciprocal(vfloat x) {
#if LANES == 16
    return _mm512_rcp14_ps(x);
#elif defined(X86)
    return X86(rcp_ps)(x);
#else
    return 1.0f / x;
#endif
}

/* Lane i is table[places[i]] for i below `count`, and table[places[0]] after that. */
OP vfloat v_gather(const float *table, const int32_t *places, ptrdiff_t count) {
#define GATHERED(lane, all) table[places[all || lane < count ? lane : 0]]
    if (count >= LANES) return (vfloat){EACH_LANE(GATHERED, 1)};
    return (vfloat){EACH_LANE(GATHERED, 0)};
}

OP vfloat v_sqrt(vfloat x) {
#if defined(X86)
    return X86(sqrt_ps)(x);
#elif defined(FASTVEC_NEON)
    return vsqrtq_f32(x);
#else
    for (int i = 0; i < LANES; i++) x[i] = __builtin_sqrtf(x[i]);
    return x;
#endif
}

OP vfloat v_abs(vfloat x) { return (vfloat)((vuint)x & 0x7fffffff); }

/* Bit i is set where a[i] >= b[i]. */
OP uint32_t v_mask_ge(vfloat a, vfloat b) {
#if LANES == 16
    return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ);
#elif defined(X86)
    return X86(movemask_ps)((vfloat)(a >= b));
#else
    vint bits = (a >= b) & (vint){EACH_LANE(LANE_BIT, 0)};
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

/* Load the first `count` floats, or LANES if there are more. Any further lanes are zero. */
OP vfloat v_load_some(const float *from, ptrdiff_t count) {
    if (count >= LANES) return v_load(from);
#if LANES == 16
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
#elif LANES == 8
    return _mm256_maskload_ps(from, (__m256i)((vint){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
#else
    return (vfloat){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}

/* Load finite float16 values as floats, in the way of v_load_some. */
OP vfloat v_load_halves(const uint16_t *from, ptrdiff_t count) {
#if LANES == 16
    return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(count < LANES ? (1u << count) - 1 : ~0u, from));
#else
    uint16_t __attribute__((vector_size(2 * LANES))) halves = {0};
    if (count >= LANES) memcpy(&halves, from, sizeof halves);
    else memcpy(&halves, from, 2 * count);
    vuint bits = __builtin_convertvector(halves, vuint);
    return (vfloat)((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * 0x1p112f;
#endif
}

/* Load LANES unsigned bytes as floats. */
OP vfloat v_load_bytes(const uint8_t *from) {
#if LANES == 16
    vint wide = (vint)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from));
#elif LANES == 8
    vint wide = (vint)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from));
#else
    int32_t word;
    memcpy(&word, from, 4);
    vint wide = (vint){word, word >> 8, word >> 16, word >> 24} & 0xff;
#endif
    return __builtin_convertvector(wide, vfloat);
}

/* Load the nibbles of an INT4 row of matrix.pxd as floats, from `column` on. Nothing is read for
 * the lanes from `count` on, which hold any nibble. */
#define NIBBLE_WORD(lane, words) words[lane / 8]
#define NIBBLE_SHIFT(lane, x) (lane % 4 * 8 + (lane & 4))
OP vfloat v_load_nibbles(const uint8_t *row, size_t column, ptrdiff_t count) {
    uint32_t words[2] = {0, 0};
    memcpy(&words[0], row + column / 8 * 4, 4);
    if (LANES > 8 && count > 8) memcpy(&words[1], row + column / 8 * 4 + 4, 4);
    if (LANES < 8) words[0] >>= column & 4;
    vuint wide = (vuint){EACH_LANE(NIBBLE_WORD, words)} >> (vuint){EACH_LANE(NIBBLE_SHIFT, 0)};
    return __builtin_convertvector((vint)wide & 15, vfloat);
}

/* Products of bytes. A lane holds four bytes: codes, stored as value + 128, or signed weights. */

OP vint v_fill_ints(int32_t x) { return (vint){EACH_LANE(SAME, x)}; }
OP vfloat v_to_floats(vint x) { return __builtin_convertvector(x, vfloat); }
OP vfloat v_round(vfloat x) { return (x + 12582912.0f) - 12582912.0f; } /* for |x| < 2^22 */

/* Write one byte for each lane of whole numbers in [0, 255]. */
OP void v_store_bytes(uint8_t *to, vfloat x) {
    typedef uint8_t bytes __attribute__((vector_size(LANES)));
    bytes narrow = __builtin_convertvector(__builtin_convertvector(x, vint), bytes);
    memcpy(to, &narrow, LANES);
}

/* Load 4 * LANES bytes from any address. */
OP vint v_load_codes(const uint8_t *from) {
    vint codes;
    memcpy(&codes, from, sizeof codes);
    return codes;
}

/* AVX2 adds pairs of products in 16 bits, which full-sized weights would overflow. */
#define MAX_WEIGHT (LANES == 8 ? 63 : 127)

/* Codes as `v_dot_bytes` takes them, where each counts as its value + CODE_BIAS. Arm's dot product
 * multiplies signed bytes, and x86's needs one factor unsigned. */
#if defined(FASTVEC_DOTPROD)
#define CODE_BIAS 0
#else
#define CODE_BIAS 128
#endif
OP vint v_to_factors(vint codes) { return CODE_BIAS ? codes : codes ^ (int32_t)0x80808080; }

/* Add to each lane the products of its four factors with its four weights. */
OP vint v_dot_bytes(vint sums, vint codes, vint weights) {
#if defined(FASTVEC_DOTPROD)
    return vdotq_s32(sums, (int8x16_t)codes, (int8x16_t)weights);
#elif LANES == 16
    /* GCC 12 copies the sum to and from another register around the intrinsic. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(weights));
    return sums;
#elif LANES == 8
    __m256i pairs = _mm256_maddubs_epi16((__m256i)codes, (__m256i)weights);
    return sums + (vint)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
#else
    typedef int16_t shorts __attribute__((vector_size(16)));
    typedef uint16_t ushorts __attribute__((vector_size(16)));
    shorts even_codes = (shorts)codes & 0xff, odd_codes = (shorts)((ushorts)codes >> 8);
    shorts even = (shorts)((ushorts)weights << 8) >> 8, odd = (shorts)weights >> 8;
#if defined(X86)
    return sums + (vint)_mm_madd_epi16((__m128i)even_codes, (__m128i)even) +
           (vint)_mm_madd_epi16((__m128i)odd_codes, (__m128i)odd);
#elif defined(FASTVEC_NEON)
    return vpadalq_s16(vpadalq_s16(sums, even_codes * even), odd_codes * odd);
#else
    vint a = (vint)(even_codes * even), b = (vint)(odd_codes * odd);
    return sums + (a >> 16) + ((vint)((vuint)a << 16) >> 16) + (b >> 16) +
           ((vint)((vuint)b << 16) >> 16);
#endif
#endif
}

/* The low or the high nibble of each byte, as factors from 0 to 15. */
OP vint v_low_nibbles(vint bytes) { return bytes & 0x0f0f0f0f; }
OP vint v_high_nibbles(vint bytes) { return (vint)((vuint)bytes >> 4) & 0x0f0f0f0f; }

/* Add to each lane the products of four nibbles with weights of at most MAX_NIBBLE_WEIGHT in size.
 * The sums start at zero, take MAX_NIBBLE_STEPS such steps, and are then read by `v_widen_sums`.
 * AVX2 keeps them in 16 bits until then, which halves its multiplications. */
#define MAX_NIBBLE_WEIGHT 63
#define MAX_NIBBLE_STEPS (LANES == 8 ? 16 : 1 << 18)
#if LANES == 8
OP vint v_dot_nibbles(vint sums, vint nibbles, vint weights) {
    /* GCC 12 reorders the additions of the intrinsics, and then spills the products. */
    __asm__("vpaddw %1, %0, %0" : "+x"(sums)
            : "x"(_mm256_maddubs_epi16((__m256i)nibbles, (__m256i)weights)));
    return sums;
}
OP vint v_widen_sums(vint x) { return (vint)_mm256_madd_epi16((__m256i)x, _mm256_set1_epi16(1)); }
#else
OP vint v_dot_nibbles(vint sums, vint nibbles, vint weights) {
    return v_dot_bytes(sums, nibbles, weights);
}
OP vint v_widen_sums(vint x) { return x; }
#endif

/* Horizontal sums */

/* Add lanes that are `step` apart. Lanes with that bit of their index clear get a's sums, and
 * the others b's, so one call halves both vectors. */
#define OWN(lane, step) ((lane & step) ? LANES + lane : lane)
#define PARTNER(lane, step) ((lane & step) ? LANES + (lane ^ step) : (lane ^ step))
#define FOLD(a, b, step) \
    (SHUFFLE(a, b, EACH_LANE(OWN, step)) + SHUFFLE(a, b, EACH_LANE(PARTNER, step)))
#define FOLD_LEVEL(step)                                                   \
    _Pragma("GCC unroll 8") for (int i = 0; i < LANES; i += 2 * step) {    \
        if (i + step < count) x[i] = FOLD(x[i], x[i + step], step);        \
        else if (i < count) x[i] = FOLD(x[i], x[i], step);                 \
    }

/* Lane i is the sum of x[i], for i below both `count` (a constant) and LANES; later lanes repeat
 * earlier ones. Overwrites x. */
OP vfloat v_sums(vfloat *x, int count) {
    FOLD_LEVEL(1)
    FOLD_LEVEL(2)
#if LANES > 4
    FOLD_LEVEL(4)
#endif
#if LANES > 8
    FOLD_LEVEL(8)
#endif
    return x[0];
}

/* The sum of all lanes. */
OP float v_sum(vfloat x) { return v_sums(&x, 1)[0]; }

/* The largest lane. */
OP float v_max(vfloat x) {
#define ACROSS(lane, step) ((lane ^ step) % LANES)
    if (LANES > 8) x = v_at_least(x, SHUFFLE(x, x, EACH_LANE(ACROSS, 8)));
    if (LANES > 4) x = v_at_least(x, SHUFFLE(x, x, EACH_LANE(ACROSS, 4)));
    x = v_at_least(x, SHUFFLE(x, x, EACH_LANE(ACROSS, 2)));
    return v_at_least(x, SHUFFLE(x, x, EACH_LANE(ACROSS, 1)))[0];
}

/* Elementary functions, to a relative 1e-6 */

/* e^x for x in [-87, 88], as 2^power * e^r with r = x - power * ln 2 and a Taylor series. */
OP vfloat v_exp(vfloat x) {
    const float rounder = 12582912.0f; /* 1.5 * 2^23: adding it leaves an integer in the low bits */
    vfloat shifted = x * 1.44269504f + rounder, power = shifted - rounder;
    vfloat r = x - power * 0.693359375f + power * 2.12194440e-4f; /* ln 2, in two parts */
    vfloat r2 = r * r;
    vfloat tail = (1.0f / 24 + r * (1.0f / 120)) + r2 * (1.0f / 720);
    vfloat series = (1.0f + r) + r2 * ((0.5f + r * (1.0f / 6)) + r2 * tail);
    return series * (vfloat)(((vuint)shifted + 127) << 23);
}

/* Split positive normal x into a mantissa in [sqrt(1/2), sqrt(2)) and a power of two. */
OP vfloat v_frexp(vfloat x, vfloat *power) {
    const int32_t root_half = 0x3f3504f3; /* the bits of sqrt(1/2) */
    vint exponent = (vint)((vuint)x - root_half) >> 23;
    *power = __builtin_convertvector(exponent, vfloat);
    return (vfloat)((vuint)x - ((vuint)exponent << 23));
}

/* The natural logarithm of positive normal x. */
OP vfloat v_log(vfloat x) {
    vfloat power, mantissa = v_frexp(x, &power);
    vfloat s = (mantissa - 1.0f) / (mantissa + 1.0f), s2 = s * s; /* log m = 2 atanh s */
    vfloat series = 2.0f + s2 * (2.0f / 3 + s2 * (2.0f / 5 + s2 * (2.0f / 7)));
    return power * 0.693147181f + s * series;
}

/* Doubles: the same operations on half as many lanes, with elementary functions to about 1e-15. */

#define DOUBLE_LANES (LANES / 2)
typedef double vdouble __attribute__((vector_size(4 * LANES)));
typedef double vdouble_unaligned __attribute__((vector_size(4 * LANES), aligned(8)));
typedef uint64_t vulong __attribute__((vector_size(4 * LANES)));

OP vdouble d_zero(void) { return (vdouble){0}; }
OP vdouble d_fill(double x) { return x - d_zero(); }
OP vdouble d_load(const double *from) { return *(const vdouble_unaligned *)from; }
OP void d_store(double *to, vdouble x) { *(vdouble_unaligned *)to = x; }
OP vdouble d_abs(vdouble x) { return (vdouble)((vulong)x << 1 >> 1); }

OP vdouble d_where(vint mask, vdouble yes, vdouble no) {
    return (vdouble)v_where(mask, (vfloat)yes, (vfloat)no);
}

#if defined(X86)
OP vdouble d_at_most(vdouble x, vdouble limit) { return X86(min_pd)(limit, x); }
OP vdouble d_at_least(vdouble x, vdouble limit) { return X86(max_pd)(limit, x); }
#else
OP vdouble d_at_most(vdouble x, vdouble limit) { return d_where((vint)(x > limit), limit, x); }
OP vdouble d_at_least(vdouble x, vdouble limit) { return d_where((vint)(x < limit), limit, x); }
#endif

OP vdouble d_sqrt(vdouble x) {
#if defined(X86)
    return X86(sqrt_pd)(x);
#else
    for (int i = 0; i < DOUBLE_LANES; i++) x[i] = __builtin_sqrt(x[i]);
    return x;
#endif
}

OP vdouble d_load_some(const double *from, ptrdiff_t count) {
    return (vdouble)v_load_some((const float *)from, 2 * count);
}

/* Store the first `count` lanes, or all of them if `count` is LANES or more. */
OP void v_store_some(float *to, vfloat x, ptrdiff_t count) {
    if (count >= LANES) v_store(to, x);
#if LANES == 16
    else _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), x);
#else
    else for (int i = 0; i < LANES - 1; i++) if (i < count) memcpy(to + i, (float *)&x + i, 4);
#endif
}

OP void d_store_some(double *to, vdouble x, ptrdiff_t count) {
    v_store_some((float *)to, (vfloat)x, 2 * count);
}

OP double d_sum(vdouble x) {
    _Pragma("GCC unroll 3") for (int step = DOUBLE_LANES / 2; step; step /= 2)
        _Pragma("GCC unroll 4") for (int i = 0; i < step; i++) x[i] += x[i + step];
    return x[0];
}

/* e^x for x in [-708, 709], by the method of v_exp. */
OP vdouble d_exp(vdouble x) {
    const double rounder = 0x1.8p52;
    vdouble shifted = x * 1.4426950408889634 + rounder, power = shifted - rounder;
    vdouble r = x - power * 0x1.62e42feep-1 - power * 0x1.a39ef35793c76p-33; /* ln 2 */
    vdouble series = d_zero();
    double term = 1.0 / 479001600; /* 1 / 12! */
    _Pragma("GCC unroll 12") for (int i = 12; i > 0; term *= i--) series = series * r + term;
    return (series * r + 1.0) * (vdouble)(((vulong)shifted + 1023) << 52);
}

/* The natural logarithm of positive normal x, by the method of v_log. */
OP vdouble d_log(vdouble x) {
    const uint64_t root_half = 0x3fe6a09e667f3bcd, one = 0x3ff0000000000000;
    vulong biased = ((vulong)x - root_half + one) >> 52;
    vdouble mantissa = (vdouble)((vulong)x + one - (biased << 52));
    vdouble power = (vdouble)(biased | 0x4330000000000000) - (0x1p52 + 1023);
    vdouble s = (mantissa - 1.0) / (mantissa + 1.0), s2 = s * s, series = d_zero();
    _Pragma("GCC unroll 10") for (int i = 19; i > 0; i -= 2) series = series * s2 + 2.0 / i;
    return power * 0.6931471805599453 + s * series;
}

#endif
