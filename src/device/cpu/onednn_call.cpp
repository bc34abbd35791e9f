#include "device/cpu/onednn_call.hpp"

#include <omp.h>

namespace lockstep::device::cpu {
namespace {

using Description = dnnl::memory::desc;
using Layout = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

dnnl::memory wrap(const Description& description, const void* data) {
  return {description, engine(), const_cast<void*>(data)};
}

Description weight_description(const ConvShape& s, bool any_layout) {
  if (s.groups == 1) {
    return {{s.out_channels, s.in_channels, s.kernel_height, s.kernel_width},
            kFloat,
            any_layout ? Layout::any : Layout::ohwi};
  }
  return {{s.groups, s.out_channels / s.groups, s.in_channels / s.groups, s.kernel_height,
           s.kernel_width},
          kFloat,
          any_layout ? Layout::any : Layout::gohwi};
}

/// oneDNN 2.6's own kernel for a strided 1x1 convolution gives a wrong weight gradient when the
/// input's channels do not fill its vectors. A plain layout makes it take a matrix product instead.
Description packed_weights(ConvPass pass, const ConvShape& s) {
  constexpr Index kWidestVector = 16;
  if (pass == ConvPass::weight_gradient && s.groups == 1 && s.stride > 1 &&
      s.kernel_height * s.kernel_width == 1 && s.in_channels % kWidestVector != 0) {
    return {{s.out_channels, s.in_channels, 1, 1}, kFloat, Layout::hwio};
  }
  return weight_description(s, true);
}

/// oneDNN 3 dropped the operation descriptor that version 2 takes first.
template <class Primitive, class... Hint, class... Operation>
typename Primitive::primitive_desc describe(const std::tuple<Operation...>& operation,
                                            const Hint&... hint) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return std::apply(
      [&](const auto&... arguments) -> typename Primitive::primitive_desc {
#if DNNL_VERSION_MAJOR >= 3
        return {engine(), arguments..., hint..., attributes};
#else
        return {typename Primitive::desc(arguments...), attributes, engine(), hint...};
#endif
      },
      operation);
}

}  // namespace

ThreadCount::ThreadCount(int threads) : previous_(omp_get_max_threads()) {
  omp_set_num_threads(threads);
}

ThreadCount::~ThreadCount() {
  omp_set_num_threads(previous_);
}

AloneInOneDnn::AloneInOneDnn() {
  sigset_t held;
  sigfillset(&held);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&held, fault);
  pthread_sigmask(SIG_BLOCK, &held, &previous_);
}

AloneInOneDnn::~AloneInOneDnn() {
  pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
}

template <class Primitive>
void OneDnnCall::adopt(const typename Primitive::primitive_desc& description) {
  const bool gradient = pass_ == ConvPass::weight_gradient;
  packed_ = description.query_md(gradient ? dnnl::query::diff_weights_md : dnnl::query::weights_md);
  scratch_ = description.scratchpad_desc();
  name_ = description.impl_info_str();
  convolution_ = Primitive(description);
}

OneDnnCall::OneDnnCall(ConvPass pass, const ConvShape& shape)
    : pass_(pass),
      input_({shape.samples, shape.in_channels, shape.height, shape.width}, kFloat, Layout::nhwc),
      output_({shape.samples, shape.out_channels, shape.out_height(), shape.out_width()}, kFloat,
              Layout::nhwc),
      plain_(weight_description(shape, false)) {
  {
    const ThreadCount one(1);  // oneDNN cuts up the work when the primitive is made.
    const dnnl::memory::dims stride(2, shape.stride);
    const dnnl::memory::dims padding(2, shape.padding);
    const std::tuple operation(dnnl::algorithm::convolution_direct, input_,
                               packed_weights(pass, shape), output_, stride, padding, padding);
    const auto forward = describe<dnnl::convolution_forward>(
        std::tuple_cat(std::tuple(dnnl::prop_kind::forward_training), operation));
    using DataGradient = dnnl::convolution_backward_data;
    using WeightGradient = dnnl::convolution_backward_weights;
    if (pass == ConvPass::forward) {
      adopt<dnnl::convolution_forward>(forward);
    } else if (pass == ConvPass::data_gradient) {
      adopt<DataGradient>(describe<DataGradient>(operation, forward));
    } else {
      adopt<WeightGradient>(describe<WeightGradient>(operation, forward));
    }
  }
  const bool back = pass == ConvPass::weight_gradient;
  repack_ = dnnl::reorder(dnnl::reorder::primitive_desc(engine(), back ? packed_ : plain_, engine(),
                                                        back ? plain_ : packed_));
}

void OneDnnCall::repack(const float* source, float* target) const {
  const bool back = pass_ == ConvPass::weight_gradient;
  dnnl::stream stream(engine());
  repack_.execute(stream, {{DNNL_ARG_FROM, wrap(back ? packed_ : plain_, source)},
                           {DNNL_ARG_TO, wrap(back ? plain_ : packed_, target)}});
  stream.wait();
}

void OneDnnCall::run(const float* first, const float* second, float* result, void* scratch) const {
  std::unordered_map<int, dnnl::memory> arguments;
  if (pass_ == ConvPass::forward) {
    arguments = {{DNNL_ARG_SRC, wrap(input_, first)},
                 {DNNL_ARG_WEIGHTS, wrap(packed_, second)},
                 {DNNL_ARG_DST, wrap(output_, result)}};
  } else if (pass_ == ConvPass::data_gradient) {
    arguments = {{DNNL_ARG_DIFF_DST, wrap(output_, first)},
                 {DNNL_ARG_WEIGHTS, wrap(packed_, second)},
                 {DNNL_ARG_DIFF_SRC, wrap(input_, result)}};
  } else {
    arguments = {{DNNL_ARG_SRC, wrap(input_, first)},
                 {DNNL_ARG_DIFF_DST, wrap(output_, second)},
                 {DNNL_ARG_DIFF_WEIGHTS, wrap(packed_, result)}};
  }
  if (scratch_bytes() > 0) arguments.emplace(DNNL_ARG_SCRATCHPAD, wrap(scratch_, scratch));
  const AloneInOneDnn alone;
  dnnl::stream stream(engine());
  convolution_.execute(stream, arguments);
  stream.wait();
}

}  // namespace lockstep::device::cpu
