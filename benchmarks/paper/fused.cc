// `optax_adasecant._adasecant_rule.advance`, with every stage on, as an XLA custom call.

#include <cmath>
#include <cstdint>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace {

using Array = ffi::Buffer<ffi::F32>;

// In the order of `fused.FIELDS`.
enum Field {
  kLastGrad, kMeanGrad, kMeanGradSq, kMeanAlpha, kMeanAlphaSq, kMeanDelta, kMeanDeltaSq,
  kMeanAlphaDelta, kGammaTop, kGammaBottom, kAdagradSum, kTau, kFields
};

float Square(float x) { return x * x; }
float Min(float x, float bound) { return x > bound ? bound : x; }
float Max(float x, float bound) { return x < bound ? bound : x; }

// Moves a running mean, in place.
float Track(float& mean, float sample, float weight) { return mean += weight * (sample - mean); }

bool IsOutlier(float x, float mean, float mean_sq) {
  return Square(x - mean) > 4 * Max(mean_sq - Square(mean), 0);
}

// Each result shares its buffer with an argument: the step with the gradient, and each statistic
// with its old value. So the arguments after `settings` need no reading.
ffi::Error Advance(Array settings, ffi::RemainingArgs, ffi::Result<Array> step,
                   ffi::RemainingRets statistics) {
  const float scale = settings.typed_data()[0], cap = settings.typed_data()[1];
  const float eps = settings.typed_data()[2];
  const int64_t size = step->element_count();
  float* const out = step->typed_data();
  float* s[kFields];
  for (int field = 0; field < kFields; ++field) {
    s[field] = statistics.get<Array>(field).value()->typed_data();
  }

#pragma omp simd
  for (int64_t i = 0; i < size; ++i) {
    const float grad = out[i] * scale, last = s[kLastGrad][i], alpha = grad - last;
    const float weight = 1 / s[kTau][i];
    const float mean_grad = Track(s[kMeanGrad][i], grad, 0.05f);
    const float mean_grad_sq = Track(s[kMeanGradSq][i], Square(grad), 0.05f);
    const float mean_alpha = Track(s[kMeanAlpha][i], alpha, weight);
    const float mean_alpha_sq = Track(s[kMeanAlphaSq][i], Square(alpha), weight);

    const float bottom = s[kGammaBottom][i], top = Min(s[kGammaTop][i], Square(cap) * bottom);
    const float gamma = std::sqrt(top / (bottom == 0 ? INFINITY : bottom));
    const float direction = (grad + gamma * mean_grad) / (1 + gamma);
    Track(s[kGammaTop][i], Square(alpha * (last - mean_grad)), weight);
    Track(s[kGammaBottom][i], Square((grad - mean_grad) * (last - mean_grad)), weight);

    const float inverse = 1 / (mean_alpha_sq + eps), mean_delta_sq = s[kMeanDeltaSq][i];
    const float eta = std::sqrt((mean_delta_sq + eps) * inverse) - s[kMeanAlphaDelta][i] * inverse;
    const float sum = s[kAdagradSum][i] += Square(direction);
    const float delta = -Min(Max(eta, 0), 25) * direction / Max(std::sqrt(sum), 1);

    const float tau = (1 - Square(s[kMeanDelta][i]) / (mean_delta_sq + 1e-7f)) * s[kTau][i] + 1;
    const bool surprised =
        IsOutlier(grad, mean_grad, mean_grad_sq) | IsOutlier(alpha, mean_alpha, mean_alpha_sq);
    s[kTau][i] = surprised ? 2.2f : Min(Max(tau, 1.5f), 1e8f);

    Track(s[kMeanDelta][i], delta, weight);
    Track(s[kMeanDeltaSq][i], Square(delta), weight);
    Track(s[kMeanAlphaDelta][i], alpha * delta, weight);
    s[kLastGrad][i] = grad;
    out[i] = delta;
  }
  return ffi::Error::Success();
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Kernel, Advance, ffi::Ffi::Bind().Arg<Array>().RemainingArgs().Ret<Array>().RemainingRets());
