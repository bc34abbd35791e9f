// cuBLASLt: strided batches of column-major products, with fp32 sums.

#include <algorithm>
#include <cstring>
#include <utility>

#include <cublasLt.h>

#include "simgpu/api/matrix.hpp"
#include "simgpu/core/gpu.hpp"
#include "simgpu/core/memory.hpp"
#include "simgpu/core/streams.hpp"

using namespace simgpu;

struct cublasLtContext {};

namespace {

struct Refusal {
  cublasStatus_t status;
  const char* why;
};

void require(bool holds, const char* fault, cublasStatus_t status = CUBLAS_STATUS_INVALID_VALUE) {
  if (!holds) throw Refusal{status, fault};
}

template <class Body>
cublasStatus_t library_call(const char* name, const Body& body) {
  const auto lock = lock_device();
  try {
    body();
    return CUBLAS_STATUS_SUCCESS;
  } catch (const Refusal& refusal) {
    if (refusal.why != nullptr) complain(text(name, ": ", refusal.why));
    return refusal.status;
  } catch (const Fault& fault) {
    if (!fault.message.empty()) complain(text(name, ": ", fault.message));
    return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

struct Layout {
  Format format;
  Index rows, columns, leading;
  std::int32_t batch = 1;
  std::int64_t stride = 0;

  std::size_t bytes() const {
    return ((batch - 1) * stride + (columns - 1) * leading + rows) * size_of(format);
  }
  /// What the leading dimension and the stride leave of an address's alignment.
  bool aligned(std::size_t bytes) const {
    return leading * size_of(format) % bytes == 0 && stride * size_of(format) % bytes == 0;
  }
};

struct Operation {
  bool transposes_a() const { return on_a != CUBLAS_OP_N; }
  bool transposes_b() const { return on_b != CUBLAS_OP_N; }

  std::int32_t on_a = CUBLAS_OP_N;
  std::int32_t on_b = CUBLAS_OP_N;
};

struct Preference {
  std::uint64_t workspace = 0;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::uint32_t alignments[4]{256, 256, 256, 256};
};

template <class T, class Handle>
T& object(Handle handle) {
  require(handle != nullptr, "a null descriptor");
  return *reinterpret_cast<T*>(handle);
}

template <class T>
void assign(T& field, const void* value, std::size_t bytes) {
  require(value != nullptr && bytes == sizeof(T), "the attribute has another size");
  std::memcpy(&field, value, bytes);
}

/// cuBLASLt promises one sequence of additions without a reduction scheme. `sliced` and `stream_k`
/// break that promise, to test that Lockstep does not rest on it.
enum class Algorithm { plain, tensor16, tensor32, sliced, stream_k, split_k, split_in_place };
constexpr int kAlgorithms = 7;

Algorithm algorithm_of(const cublasLtMatmulAlgo_t& chosen) {
  return static_cast<Algorithm>(chosen.data[0]);
}

bool uses_tensor_cores(Algorithm algorithm) {
  return algorithm == Algorithm::tensor16 || algorithm == Algorithm::tensor32;
}

std::size_t alignment(Algorithm algorithm, const Layout& layout) {
  return uses_tensor_cores(algorithm) || algorithm == Algorithm::stream_k ? 16
                                                                          : size_of(layout.format);
}

std::uint32_t reduction_scheme(Algorithm algorithm) {
  if (algorithm == Algorithm::split_k) return CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  if (algorithm == Algorithm::split_in_place) return CUBLASLT_REDUCTION_SCHEME_INPLACE;
  return CUBLASLT_REDUCTION_SCHEME_NONE;
}

Format format_of(cudaDataType type) {
  if (type == CUDA_R_32F) return Format::f32;
  if (type == CUDA_R_16F) return Format::f16;
  if (type == CUDA_R_16BF) return Format::bf16;
  unsupported("this type of matrix");
}

struct Product {
  Product(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
          cublasLtMatrixLayout_t a_layout, cublasLtMatrixLayout_t b_layout,
          cublasLtMatrixLayout_t c_layout, cublasLtMatrixLayout_t d_layout)
      : operation(object<Operation>(description)),
        a(object<Layout>(a_layout)),
        b(object<Layout>(b_layout)),
        d(object<Layout>(d_layout)),
        depth(operation.transposes_a() ? a.rows : a.columns) {
    require(handle != nullptr, "a null handle", CUBLAS_STATUS_NOT_INITIALIZED);
    if (c_layout != d_layout) unsupported("cuBLASLt with a C that is laid out apart from D");
    require(d.rows == (operation.transposes_a() ? a.columns : a.rows) &&
                d.columns == (operation.transposes_b() ? b.rows : b.columns) &&
                depth == (operation.transposes_b() ? b.columns : b.rows),
            "the sizes do not fit");
    require(a.batch == d.batch && b.batch == d.batch && d.batch > 0, "the batches differ");
    require(d.batch == 1 || d.stride >= d.leading * d.columns, "the results overlap");
    require(a.format == b.format && (d.format == a.format || d.format == Format::f32) &&
                (a.format != Format::bf16 || gpu().capability >= 80),
            "no kernel has these types", CUBLAS_STATUS_NOT_SUPPORTED);
  }

  bool supports(Algorithm algorithm) const {
    if (algorithm < Algorithm::plain || algorithm >= Algorithm{kAlgorithms}) return false;
    if (uses_tensor_cores(algorithm) && a.format == Format::f32) return false;
    // A batch is the grid's third dimension.
    if (d.batch > 65535) return false;
    return std::ranges::all_of(std::array{a, b, d},
                               [&](auto& m) { return m.aligned(alignment(algorithm, m)); });
  }
  Index outputs() const { return d.rows * d.columns * d.batch; }
  std::size_t workspace(Algorithm algorithm) const {
    if (algorithm == Algorithm::split_k) return 8 * outputs();
    return algorithm == Algorithm::stream_k || algorithm == Algorithm::split_in_place ? 4096 : 0;
  }
  SumOrder order(Algorithm algorithm) const {
    if (algorithm == Algorithm::plain) return {};
    if (algorithm == Algorithm::tensor16) return {.piece = 16};
    if (algorithm == Algorithm::tensor32) return {.piece = 32};
    if (algorithm == Algorithm::stream_k) return {.piece = 16, .tail = (d.columns - 1) / 32 * 32};
    return {.piece = 1 + depth / (2 + static_cast<Index>(scramble({outputs()}) % 3))};
  }

  Operation operation;
  Layout a, b, d;
  Index depth;
};

/// As a row-major matrix, which is the transpose.
Matrix read_matrix(const void* data, const Layout& layout, Index item, Footprint& footprint) {
  Matrix matrix(layout.columns, layout.rows);
  const Index runs = layout.leading == layout.rows ? 1 : layout.columns;
  for (Index i = 0; i < runs; ++i) {
    const Index first = item * layout.stride + i * layout.leading;
    read_floats(static_cast<const char*>(data) + first * size_of(layout.format), layout.format,
                {matrix[i], matrix.values.size() / runs}, footprint);
  }
  return matrix;
}

void compute(const Product& p, Algorithm algorithm, const void* a, const void* b, void* d,
             Footprint& footprint) {
  if (gpu().dry) {
    read_device(a, p.a.bytes(), footprint);
    read_device(b, p.b.bytes(), footprint);
    return scribble(d, p.d.bytes(), footprint);
  }
  for (Index item = 0; item < p.d.batch; ++item) {
    Matrix left = read_matrix(b, p.b, item, footprint);
    Matrix right = read_matrix(a, p.a, item, footprint);
    Matrix result = multiply(p.operation.transposes_b() ? transposed(left) : std::move(left),
                             p.operation.transposes_a() ? transposed(right) : std::move(right),
                             p.order(algorithm));
    if (planted("wrong-product")) result.values.back() += 1;
    const Index runs = p.d.leading == p.d.rows ? 1 : p.d.columns;
    for (Index i = 0; i < runs; ++i) {
      write_floats(
          static_cast<char*>(d) + (item * p.d.stride + i * p.d.leading) * size_of(p.d.format),
          p.d.format, {result[i], result.values.size() / runs}, footprint);
    }
  }
}

bool allows(const Preference& preference, const Product& product, Algorithm algorithm) {
  const std::array layouts{product.a, product.b, product.d, product.d};
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    if (preference.alignments[i] < alignment(algorithm, layouts[i])) return false;
  }
  return (reduction_scheme(algorithm) & ~preference.reductions) == 0 &&
         product.workspace(algorithm) <= preference.workspace;
}

bool aligned(const void* pointer, std::size_t bytes) {
  return reinterpret_cast<Address>(pointer) % bytes == 0;
}

}  // namespace

std::size_t cublasLtGetVersion() {
  return CUBLAS_VERSION;
}

const char* cublasLtGetStatusString(cublasStatus_t status) {
  thread_local std::string message;
  return (message = text("simulated cuBLAS status ", status)).c_str();
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return library_call(__func__, [&] { *handle = new cublasLtContext; });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return library_call(__func__, [&] {
    wait_for_all();
    delete handle;
  });
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t columns,
                                          std::int64_t leading) {
  const Format format = format_of(type);
  return library_call(__func__, [&] {
    require(rows > 0 && columns > 0 && std::cmp_greater_equal(leading, rows),
            "an empty matrix, or a short leading dimension");
    *layout = reinterpret_cast<cublasLtMatrixLayout_t>(
        new Layout{format, static_cast<Index>(rows), static_cast<Index>(columns), leading});
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return library_call(__func__, [&] { delete &object<Layout>(layout); });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, std::size_t bytes) {
  return library_call(__func__, [&] {
    auto& fields = object<Layout>(layout);
    if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return assign(fields.batch, value, bytes);
    if (name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
      return assign(fields.stride, value, bytes);
    unsupported(text("cuBLASLt's layout attribute ", name));
  });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  if (compute != CUBLAS_COMPUTE_32F || scale != CUDA_R_32F)
    unsupported("products other than in fp32");
  *description = reinterpret_cast<cublasLtMatmulDesc_t>(new Operation);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return library_call(__func__, [&] { delete &object<Operation>(description); });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, std::size_t bytes) {
  return library_call(__func__, [&] {
    auto& fields = object<Operation>(description);
    if (name == CUBLASLT_MATMUL_DESC_TRANSA) return assign(fields.on_a, value, bytes);
    if (name == CUBLASLT_MATMUL_DESC_TRANSB) return assign(fields.on_b, value, bytes);
    unsupported(text("cuBLASLt's product attribute ", name));
  });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  *preference = reinterpret_cast<cublasLtMatmulPreference_t>(new Preference);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return library_call(__func__, [&] { delete &object<Preference>(preference); });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, std::size_t bytes) {
  return library_call(__func__, [&] {
    auto& fields = object<Preference>(preference);
    if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
      return assign(fields.workspace, value, bytes);
    if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
      return assign(fields.reductions, value, bytes);
    const unsigned matrix = name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    if (matrix >= 4) unsupported(text("cuBLASLt's preference ", name));
    assign(fields.alignments[matrix], value, bytes);
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  return library_call(__func__, [&] {
    require(most > 0, "no algorithms were asked for");
    const Product product(handle, description, a, b, c, d);
    std::vector<Algorithm> found;
    for (int id = 0; id < kAlgorithms; ++id) {
      const Algorithm algorithm{id};
      if (product.supports(algorithm) && allows(object<Preference>(preference), product, algorithm))
        found.push_back(algorithm);
    }
    std::ranges::sort(found, {}, [&](Algorithm algorithm) {
      return scramble({product.outputs(), product.depth, static_cast<Index>(algorithm)});
    });
    *count = std::min<int>(most, found.size());
    for (int i = 0; i < *count; ++i) {
      results[i] = {.algo = {{static_cast<std::uint64_t>(found[i])}},
                    .workspaceSize = product.workspace(found[i])};
    }
    require(*count > 0, nullptr, CUBLAS_STATUS_NOT_SUPPORTED);
    // A result may have failed though the call has not.
    if (*count < most)
      results[(*count)++] = {.algo = {{kAlgorithms}}, .state = CUBLAS_STATUS_NOT_SUPPORTED};
  });
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                                       cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                       cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                       const cublasLtMatmulAlgo_t* algorithm,
                                       cublasLtMatmulHeuristicResult_t* result) {
  return library_call(__func__, [&] {
    const Product product(handle, description, a, b, c, d);
    require(product.supports(algorithm_of(*algorithm)), nullptr, CUBLAS_STATUS_NOT_SUPPORTED);
    result->workspaceSize = product.workspace(algorithm_of(*algorithm));
    result->state = CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t name,
                                                    void* value, std::size_t bytes,
                                                    std::size_t* written) {
  if (name > CUBLASLT_ALGO_CONFIG_TILE_ID)
    unsupported(text("cuBLASLt's algorithm attribute ", name));
  return library_call(__func__, [&] {
    require(bytes == sizeof(std::int32_t), "the attribute has another size");
    std::memcpy(value, &algorithm->data[name], *written = bytes);
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* /*c*/, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, std::size_t workspace_bytes, cudaStream_t stream) {
  if (chosen == nullptr || *static_cast<const float*>(alpha) != 1 ||
      *static_cast<const float*>(beta) != 0) {
    unsupported("cuBLASLt without an algorithm, or with scales other than 1 and 0");
  }
  return library_call(__func__, [&] {
    require_health();
    const Product p(handle, description, a_layout, b_layout, c_layout, d_layout);
    const Algorithm algorithm = algorithm_of(*chosen);
    require(p.supports(algorithm), "the algorithm does not fit", CUBLAS_STATUS_NOT_SUPPORTED);
    require(aligned(a, alignment(algorithm, p.a)) && aligned(b, alignment(algorithm, p.b)) &&
                aligned(d, alignment(algorithm, p.d)),
            "a matrix is misaligned", CUBLAS_STATUS_NOT_SUPPORTED);
    require(workspace_bytes >= p.workspace(algorithm) && aligned(workspace, 256),
            "the workspace is short or misaligned");
    submit(stream, make_work("cublasLtMatmul", [=](Footprint& footprint) {
             count(text("cuBLASLt algorithm ", static_cast<int>(algorithm)));
             compute(p, algorithm, a, b, d, footprint);
             scribble(workspace, workspace_bytes, footprint);
             footprint.require_no_overlap();
           }));
  });
}
