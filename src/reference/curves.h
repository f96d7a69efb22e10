// Functions of one number, with the error of the float32 formulas that backends use for them.
#pragma once

#include <functional>
#include <span>

#include "reference/arithmetic.h"

namespace opdiff {

// Replaces each argument with the function's value, and sets its slack.
using Curve = std::function<void(std::span<double> values, std::span<double> slack)>;

namespace curves {

Curve identity();
Curve abs();
Curve negative();
Curve sign();
Curve step();  // 0 at 0.
Curve floor();
Curve ceil();
Curve round();  // Ties go away from zero.
Curve trunc();
Curve clamp(double low, double high);
Curve affine(double scale, double bias);
Curve square();
Curve sqrt();
Curve exp();
Curve expm1();
Curve log();
Curve sin(Arithmetic arithmetic);
Curve cos(Arithmetic arithmetic);

Curve relu();
Curve leaky_relu(double slope);
Curve elu();
Curve xielu(double alpha_negative, double alpha_positive, double beta, double epsilon);
Curve softplus();
Curve hard_sigmoid();
Curve hard_swish();
Curve sigmoid();
Curve swish(double steepness);  // x sigmoid(steepness x)
Curve tanh(Arithmetic arithmetic);
Curve gelu_tanh(Arithmetic arithmetic);
Curve gelu_erf();

// outer(inner(x)). `inner` must be exact.
Curve composed(Curve outer, Curve inner);

// `curve` as a float16 table, indexed by float16, gives it for |x| < reach.
Curve tabulated(Curve curve, double reach);

}  // namespace curves
}  // namespace opdiff
