// basis_conv on the CPU. The basis and its gradient must be contiguous.
#include "cpu/conv/per_function.h"
#include "cpu/conv/per_node.h"

namespace turbkern::TK_ISA {
namespace {

template <class Plan, class Worker>
void follow_route(const ConvProblem& problem, int threads) {
  Plan plan = [&] {
    const FlushDenormals flush;  // no longer than this: a thread that starts meanwhile would inherit it for good
    return Plan(problem);
  }();
  run_workers(plan.tasks(), threads, [&] { return Worker(plan); });
}

template <class T>
void run(const ConvProblem& problem, int threads) {
  if (problem.per_node) {
    follow_route<NodePlan<T>, NodeWorker<T>>(problem, threads);
  } else {
    follow_route<FunctionPlan<T>, FunctionWorker<T>>(problem, threads);
  }
}

}  // namespace

void basis_conv(const ConvArgs& args, const Launch& launch) {
  const ConvProblem problem(args, launch.threads);
  (args.weights.dtype == Dtype::float64 ? run<double> : run<float>)(problem, launch.threads);
}

}  // namespace turbkern::TK_ISA
