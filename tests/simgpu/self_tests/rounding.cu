// Checks how mma.sync rounds on the GPU that SIMGPU_MODEL names: `rounding [FOLDER]`.
// Without an argument, it takes cases that are worked out below. FOLDER is `model_validation` in
// github.com/north-numerical-computing/MATLAB-tensor-core, which has results of real GPUs.

#include <bit>
#include <cmath>
#include <cstdint>

#include <cuda_fp16.h>

#include "support.cuh"

namespace {

using u32 = std::uint32_t;
enum Formats { kF16 = 1, kBf16 = 2, kBoth = 3 };

/// c + a . b, with factors in pairs of 16 bits.
struct Sum {
  u32 a[8];
  u32 b[8];
  float c;
};

#define MMA_K8(TYPE, A0, A1, B)                                  \
  asm("mma.sync.aligned.m16n8k8.row.col.f32." TYPE "." TYPE      \
      ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])           \
      : "r"(A0), "r"(A1), "r"(B))
#define MMA_K16(TYPE)                                                        \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

/// A block takes one sum, at one of the 128 places of a tile that is zero elsewhere.
__global__ void multiply(const Sum* sums, [[maybe_unused]] bool bfloat, float* results) {
  const Sum& sum = sums[blockIdx.x];
  const int row = blockIdx.x % 16, column = blockIdx.x / 16 % 8;
  const int quad = threadIdx.x / 4, pair = threadIdx.x % 4;
  const auto is_own = [&](int i) { return quad + i / 2 * 8 == row && 2 * pair + i % 2 == column; };
  u32 a[4], b[2];
  float d[4];
  for (int i = 0; i < 4; ++i) a[i] = quad + i % 2 * 8 == row ? sum.a[pair + i / 2 * 4] : 0;
  for (int i = 0; i < 2; ++i) b[i] = quad == column ? sum.b[pair + i * 4] : 0;
  for (int i = 0; i < 4; ++i) d[i] = is_own(i) ? sum.c : 0;
#if __CUDA_ARCH__ >= 800
  if (bfloat) MMA_K16("bf16");
  if (!bfloat) MMA_K16("f16");
#else
  MMA_K8("f16", a[0], a[1], b[0]);
  MMA_K8("f16", a[2], a[3], b[1]);
#endif
  for (int i = 0; i < 4; ++i) {
    if (is_own(i)) results[blockIdx.x] = d[i];
  }
}

/// Factors that are left out are zeros.
Sum pack(Formats format, const std::vector<float>& a, const std::vector<float>& b, float c) {
  const auto narrow = [&](float value) -> u32 {
    return format == kBf16 ? std::bit_cast<u32>(value) >> 16 : __half_raw(__float2half(value)).x;
  };
  Sum sum{.c = c};
  for (std::size_t k = 0; k < a.size(); ++k) {
    sum.a[k / 2] |= narrow(a[k]) << k % 2 * 16;
    sum.b[k / 2] |= narrow(b.at(k)) << k % 2 * 16;
  }
  return sum;
}

int differences(const std::string& name, Formats format, const std::vector<Sum>& sums,
                const std::vector<float>& expected) {
  float* device_results = on_device(std::vector<float>(sums.size()));
  multiply<<<sums.size(), 32>>>(on_device(sums), format == kBf16, device_results);
  const std::vector<float> results = on_host(device_results, sums.size());
  int count = 0;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    if (std::bit_cast<u32>(results[i]) == std::bit_cast<u32>(expected[i])) continue;
    if (++count == 1)
      std::printf("%s, sum %zu: %a, not %a\n", name.c_str(), i, results[i], expected[i]);
  }
  return count;
}

std::vector<float> times(int count, float value) {
  return std::vector<float>(count, value);
}

std::vector<float> in_both_halves(float value) {
  return {value, 0, 0, 0, 0, 0, 0, 0, value};
}

const float kNan = std::bit_cast<float>(0x7fffffff);
constexpr float kInf = INFINITY;

/// Beside a 1, the H100 keeps multiples of 2^-25, and the others those of 2^-24. fp32 keeps those
/// of 2^-23.
const struct {
  const char* name;
  Formats formats;
  std::vector<float> a, b;
  float c, on_h100, on_others;
} kCases[]{
    {"24 bits are kept", kBoth, times(2, 0x1p-12), times(2, 0x1p-12), 1, 1 + 0x1p-23, 1 + 0x1p-23},
    {"the 25th bit", kBoth, times(4, 0x1p-12), times(4, 0x1p-13), 1, 1 + 0x1p-23, 1},
    {"the 26th bit is lost", kBoth, times(8, 0x1p-13), times(8, 0x1p-13), 1, 1, 1},
    {"one group or two", kBoth, in_both_halves(0x1p-12), in_both_halves(0x1p-12), 1, 1 + 0x1p-23,
     1},
    {"terms are cut towards zero", kBoth, {-0x1.8p-12}, {0x1p-13}, 1, 1 - 0x1p-24, 1},
    {"sums are cut towards zero", kBoth, times(3, -0x1p-12), times(3, 0x1p-12), -1, -1 - 0x1p-23,
     -1 - 0x1p-23},
    {"2.25 has exponent 0", kBoth, {1.5, -1.5}, {1.5, 1.5}, 0x1.cp-24, 0x1.8p-24, 0x1p-24},
    {"zeros do not align",
     kBoth,
     {0, 0x1p15},
     {0x1p15, 0},
     0x1.000002p-99,
     0x1.000002p-99,
     0x1.000002p-99},
    {"a sum of 33 bits", kBoth, times(16, 0x1.fep0), times(16, 0x1.fep0), 1.5, 65 + 0x1p-10,
     65 + 0x1p-10},
    {"zero is positive", kBoth, {-0.0}, {1}, -0.0, 0, 0},
    {"a subnormal sum so far", kBoth, {1}, {0}, -0x1p-149, -0x1p-149, -0x1p-149},
    {"an infinity", kBoth, {kInf, 1}, {-1, 1}, 1, -kInf, -kInf},
    {"an infinity so far", kBoth, {1}, {1}, kInf, kInf, kInf},
    {"infinity times zero", kBoth, {0}, {kInf}, 1, kNan, kNan},
    {"opposite infinities", kBoth, {kInf}, {1}, -kInf, kNan, kNan},
    {"a NaN", kBoth, {NAN}, {0}, 1, kNan, kNan},
    {"a NaN so far", kBoth, {}, {}, -NAN, kNan, kNan},
    {"subnormal factors", kF16, {0x1p-24}, {0x1p-24}, 0, 0x1p-48, 0x1p-48},
    {"2^-24 has exponent -14", kF16, {0x1p-24}, {1}, 0x1p-39, 0x1p-24 + 0x1p-39, 0x1p-24},
    {"a subnormal factor", kBf16, {0x1p-133}, {0x1p100}, 0, 0x1p-33, 0x1p-33},
    {"a subnormal result is cut", kBf16, {0x1.cp-75}, {0x1p-74}, 0, 0x1p-149, 0x1p-149},
    {"the least unit is 2^-158 or 2^-156",
     kBf16,
     {0x1p-70, -0x1p-79},
     {0x1p-70, 0x1p-79},
     0,
     0x1p-140 - 0x1p-149,
     0x1p-140},
    {"2^-159 is lost", kBf16, {0x1p-70, -0x1p-79}, {0x1p-70, 0x1p-80}, 0, 0x1p-140, 0x1p-140},
    {"products do not overflow", kBf16, {0x1p100, -0x1p100}, {0x1p28, 0x1p27}, 0, 0x1p127, 0x1p127},
    {"sums overflow", kBf16, {0x1p127}, {1}, 0x1p127, kInf, kInf},
};

int check_cases(Formats format) {
  int faults = 0;
  for (const auto& one : kCases) {
    if ((one.formats & format) == 0) continue;
    faults += differences(one.name, format, std::vector(128, pack(format, one.a, one.b, one.c)),
                          times(128, capability() == 90 ? one.on_h100 : one.on_others));
  }
  std::printf("%s: %d results differ\n", format == kF16 ? "fp16" : "bf16", faults);
  return faults;
}

/// The bits of fp32 values, written in this base.
std::vector<float> read_values(const std::string& path, int base) {
  std::ifstream file(path);
  std::vector<float> values;
  for (std::string word; file >> word;)
    values.push_back(std::bit_cast<float>(static_cast<u32>(std::stoul(word, nullptr, base))));
  if (values.empty()) std::printf("%s has no values\n", path.c_str()), std::exit(2);
  return values;
}

int check_records(const std::string& top, const std::string& gpu, Formats format) {
  const std::string type = format == kF16 ? "fp16" : "bf16";
  const auto path = [&](const char* operand, const std::string& its_type) {
    return top + "/" + gpu + "/" + type + "/" + operand + "_" + gpu + "_" + its_type + ".txt";
  };
  const auto a = read_values(path("a", type), 16), b = read_values(path("b", type), 16);
  const auto c = read_values(path("c", "fp32"), 2), d = read_values(path("d", "fp32"), 2);
  const std::size_t depth = a.size() / d.size();
  if (depth > 16 || a.size() != depth * d.size() || b.size() != a.size() || c.size() != d.size())
    std::printf("The files of %s do not fit together\n", gpu.c_str()), std::exit(2);
  std::vector<Sum> sums;
  for (std::size_t i = 0; i < d.size(); ++i) {
    sums.push_back(pack(format, {&a[i * depth], &a[i * depth] + depth},
                        {&b[i * depth], &b[i * depth] + depth}, c[i]));
  }
  const int faults = differences(gpu, format, sums, d);
  std::printf("%s, %s: %d of %zu results differ\n", gpu.c_str(), type.c_str(), faults, d.size());
  return faults;
}

}  // namespace

int main(int count, char** words) {
  using Names = std::vector<std::string>;
  const Names alike =
      capability() == 90 ? Names{"H100", "H200", "B200"} : Names{"A100", "A2", "Ada", "L40S"};
  int faults = 0;
  for (const Formats format : {kF16, kBf16}) {
    if (format == kBf16 && capability() < 80) continue;
    if (count == 1) faults += check_cases(format);
    for (const std::string& gpu : count > 1 ? alike : Names{})
      faults += check_records(words[1], gpu, format);
  }
  return faults != 0;
}
