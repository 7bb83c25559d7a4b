/* feature_names.c - the tables of features. A name is passed on to LLVM, translated for it, or accepted and left out.
 */
#include "codegen/targets/feature_names.h"

#include <string.h>

#include "codegen/targets/target_names.h"
#include "support/diagnostic.h"

#define DIGITS "0123456789"

static const char *const feature_names[ARCHITECTURE_COUNT] = {
    [ARCHITECTURE_X86_64] =
        "sse sse2 sse3 ssse3 sse4.1 sse4.2 sse4a avx avx2 fma fma4 f16c avx512f avx512vl avx512bw avx512dq avx512cd "
        "avx512bf16 avx512fp16 avx512vnni avx512vbmi avx512vbmi2 avx512ifma avx512bitalg avx512vpopcntdq avxvnni "
        "avxneconvert amx-tile amx-bf16 amx-int8 bmi bmi2 lzcnt popcnt movbe adx aes pclmul sha gfni vaes cx16",
    [ARCHITECTURE_AARCH64] =
        "neon fp-armv8 fullfp16 fp16fml bf16 dotprod i8mm sve sve2 sme crc crypto aes sha2 sha3 sm4 lse rcpc rdm ras "
        "rand mte spe ssbs sb pauth bti strict-align reserve-x18 v8.1a v8.2a v8.3a v8.4a v8.5a v8.6a v8.7a v9a",
    [ARCHITECTURE_THUMB] =
        "dsp mve mve.fp lob pacbti fpregs fp16 fullfp16 fp64 vfp2sp vfp4d16sp vfp4d16 fp-armv8d16sp fp-armv8d16 "
        "strict-align reserve-r9 long-calls no-movt execute-only ropi "
        "cdecp0 cdecp1 cdecp2 cdecp3 cdecp4 cdecp5 cdecp6 cdecp7",
    [ARCHITECTURE_RISCV] =
        "i e m a f d c b v zicsr zifencei zicntr zihpm zicond zmmul zaamo zalrsc zca zcb zcf zcmp zba zbb zbc zbs zfa "
        "zfh zfhmin zve32x zve32f zve64x zve64f zve64d zvfh zvfhmin zvl128b zvl256b zvl512b relax",
    [ARCHITECTURE_ARM] = "neon fpregs fp16 vfp2sp vfp4d16sp hwdiv-arm strict-align reserve-r9",
    [ARCHITECTURE_WASM] = "simd128 relaxed-simd nontrapping-fptoint sign-ext atomics bulk-memory",
};

/* What a neural network has no use for. Code that does without them still runs where they are. */
static const char *const unused_names[ARCHITECTURE_COUNT] = {
    [ARCHITECTURE_X86_64] = "",
    [ARCHITECTURE_AARCH64] =
        "rdma profile rng memtag predres tme f32mm f64mm flagm flagm2 ls64 mops cssc d128 the gcs lse128 rcpc2 rcpc3 "
        "frintts jscvt fcma wfxt xs cpa lut faminmax fp8 fp8fma fp8dot2 fp8dot4 ssve-fp8fma ssve-fp8dot2 ssve-fp8dot4 "
        "sve2-sm4 sve2-aes sve2-sha3 sve2-bitperm sve2p1 sve-b16b16 sme2 sme2p1 sme-i16i64 sme-f64f64 sme-f16f16 "
        "sme-b16b16",
    [ARCHITECTURE_THUMB] = "",
    [ARCHITECTURE_RISCV] =
        "h j k l n p q t za64rs za128rs zabha zacas zama16b zawrs zbkb zbkc zbkx zcd zclsd zcmop zcmt zdinx zfbfmin "
        "zfinx zhinx zhinxmin zic64b zicbom zicbop zicboz ziccamoa ziccif zicclsm ziccrse zicfilp zicfiss zihintntl "
        "zihintpause zilsd zimop zk zkn zknd zkne zknh zkr zks zksed zksh zkt ztso zvbb zvbc zve32d zvfbfmin zvfbfwma "
        "zvkb zvkg zvkn zvknc zvkned zvkng zvknha zvknhb zvks zvksc zvksed zvksg zvksh zvkt zvl32b zvl64b",
    [ARCHITECTURE_ARM] = "mp sec crc crypto sb predres dotprod fp16fml i8mm bf16 d32",
    [ARCHITECTURE_WASM] = "mutable-globals multivalue reference-types tail-call extended-const",
};

/* GCC's names for features, each with the features of LLVM that turning it on and turning it off stand for. Only the
 * single-precision part of an FPU is ever used. */
static const struct {
    Architecture architecture;
    const char *names, *added, *removed;
} feature_aliases[] = {
    {ARCHITECTURE_AARCH64, "simd", "+neon", "-neon,-bf16,-i8mm"},
    {ARCHITECTURE_AARCH64, "fp", "+fp-armv8", "-fp-armv8"},
    {ARCHITECTURE_AARCH64, "fp16", "+fullfp16", "-fullfp16"},
    {ARCHITECTURE_THUMB, "fp fpv4-sp-d16 vfpv4-sp-d16", "+vfp4d16sp", "-fpregs"},
    {ARCHITECTURE_THUMB, "fp.dp", "+vfp4d16sp", "-fp64"},
    {ARCHITECTURE_THUMB, "fpv5 fpv5-sp-d16", "+fp-armv8d16sp", "-fpregs"},
    {ARCHITECTURE_THUMB, "fpv5-d16", "+fp-armv8d16", "-fpregs"},
    {ARCHITECTURE_ARM, "fp fp.sp vfp vfp3 vfpv2 vfpv3 vfpv3-d16 vfpv3xd", "+vfp2sp", "-fpregs"},
    {ARCHITECTURE_ARM, "fp.dp", "+vfp2sp", "-fp64"},
    {ARCHITECTURE_ARM, "vfpv3-fp16 vfpv3-d16-fp16 vfpv3xd-fp16", "+vfp2sp,+fp16", "-fpregs"},
    {ARCHITECTURE_ARM, "vfp4 vfpv4 vfpv4-d16 fp-armv8", "+vfp4d16sp", "-vfp4d16sp"},
    {ARCHITECTURE_ARM, "simd neon-vfpv3", "+neon", "-neon"},
    {ARCHITECTURE_ARM, "neon-fp16", "+neon,+fp16", "-neon"},
    {ARCHITECTURE_ARM, "neon-vfpv4 neon-fp-armv8 crypto-neon-fp-armv8", "+neon,+vfp4d16sp", "-neon"},
    {ARCHITECTURE_ARM, "idiv", "+hwdiv-arm", "-hwdiv-arm"},
    {ARCHITECTURE_RISCV, "g", "+m,+a,+f,+d", "-m,-a,-f,-d"},
    {ARCHITECTURE_RISCV, "zicsr", "+zicsr", "-zicsr,-zvl32b"}, /* LLVM aborts on a length without vectors */
    {ARCHITECTURE_RISCV, "zve32x", "+zve32x", "-zve32x,-zvl32b"},
    {ARCHITECTURE_RISCV, "zce", "+zca,+zcb", "-zcb"},
    {ARCHITECTURE_RISCV, "zvl1024b zvl2048b zvl4096b zvl8192b zvl16384b zvl32768b zvl65536b", "+zvl512b", "+i"},
    {ARCHITECTURE_WASM, "simd", "+simd128", "-simd128"},
};

static bool refuse_feature(Context *context, const char *known, const char *name) {
    Suggestion suggestion = {.wrong = name};
    char *rest = NULL;
    for (char *word = strtok_r(arena_format(context, "%s", known), " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        suggestion_offer(&suggestion, word);
    if (suggestion.best)
        return diagnose_error(context, NOWHERE, "unknown feature '%s'; did you mean '%s'?", name, suggestion.best);
    diagnose_error(context, NOWHERE, "unknown feature '%s'", name);
    return diagnose_note(context, NOWHERE, "this architecture's features are: %s", known);
}

/* RISC-V leaves the names that start with x to makers, and those that start with s are for operating systems. */
static bool is_unused(Architecture architecture, const char *name) {
    return word_in(unused_names[architecture], name) ||
           (architecture == ARCHITECTURE_RISCV && (name[0] == 'x' || name[0] == 's') && name[1]);
}

static bool feature_append(Text *features, Architecture architecture, const char *word) {
    const char *known = feature_names[architecture], *name = word + (word[0] == '-');
    if (strncmp(word, "no", 2) == 0 && !word_in(known, word)) name += 2;
    bool removed = name != word;
    if (is_unused(architecture, name)) return true;
    for (int i = 0; i < COUNT(feature_aliases); i++) {
        if (feature_aliases[i].architecture != architecture || !word_in(feature_aliases[i].names, name)) continue;
        text_format(features, ",%s", removed ? feature_aliases[i].removed : feature_aliases[i].added);
        return true;
    }
    if (!word_in(known, name)) return refuse_feature(features->context, known, name);
    text_format(features, ",%c%s", removed ? '-' : '+', name);
    return true;
}

bool features_append(Text *features, Architecture architecture, const char *list) {
    char *words = arena_format(features->context, "%s", list), *rest = NULL;
    for (char *word = strtok_r(words, ",+ ", &rest); word; word = strtok_r(NULL, ",+ ", &rest))
        if (!feature_append(features, architecture, word)) return false;
    return true;
}

/* The length of the version, such as 2 or 2p1, that the text starts with. */
static size_t version_length(const char *text) {
    size_t major = strspn(text, DIGITS), minor = major && text[major] == 'p' ? strspn(text + major + 1, DIGITS) : 0;
    return minor ? major + 1 + minor : major;
}

/* An extension is one letter, or starts with z, s or x and runs to the next underscore. A version may follow either.
 * The draft 0.7 of V, which T-Head's cores have, encodes its instructions otherwise, and so counts as a maker's own. */
char *riscv_spell_out(Context *context, const char *name) {
    Text text = {.context = context};
    const char *at = name + strlen("rv32");
    text_append(&text, name, (size_t)(at - name));
    for (at += strspn(at, "_"); *at && *at != '+'; at += strspn(at, "_")) {
        size_t length = 1, whole = strchr("zsx", *at) ? strcspn(at, "_+") : 1 + version_length(at + 1);
        while (length + version_length(at + length) < whole) length++;
        bool is_draft = strncmp(at, "v0p7", strlen("v0p7")) == 0;
        text_format(&text, "+%s%.*s", is_draft ? "x" : "", (int)length, at);
        at += whole;
    }
    text_format(&text, "%s", at);
    return text.data;
}
