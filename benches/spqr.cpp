// Times SuiteSparseQR for spqr.py, which builds it.
//
//   spqr colamd|metis A.mtx b.mtx x.mtx
//
// It writes the least-squares solution, and prints the median milliseconds to analyse, and to factor and
// solve.
#include <SuiteSparseQR.hpp>
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

// It stops at whichever comes first.
constexpr size_t MOST_RUNS = 9;
constexpr double ENOUGH_MILLISECONDS = 1000;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

double median(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  return times[(times.size() - 1) / 2];
}

template <class Result>
Result checked(Result result, const char* step) {
  if (result) return result;
  std::fprintf(stderr, "spqr: could not %s\n", step);
  std::exit(EXIT_FAILURE);
}

FILE* open_file(const char* path, const char* mode) { return checked(std::fopen(path, mode), "open a file"); }

}  // namespace

int main(int count, char** arguments) {
  checked(count == 5, "find an ordering and three files among the arguments");
  const int ordering = std::strcmp(arguments[1], "metis") == 0 ? SPQR_ORDERING_METIS : SPQR_ORDERING_COLAMD;
  cholmod_common common;
  cholmod_l_start(&common);
  cholmod_sparse* a = checked(cholmod_l_read_sparse(open_file(arguments[2], "r"), &common), "read A");
  cholmod_dense* b = checked(cholmod_l_read_dense(open_file(arguments[3], "r"), &common), "read b");
  cholmod_dense* x = nullptr;

  std::vector<double> analyses, solves;
  const auto first_start = Clock::now();
  while (solves.size() < MOST_RUNS && milliseconds_since(first_start) < ENOUGH_MILLISECONDS) {
    cholmod_l_free_dense(&x, &common);
    const bool finds_rank = true;
    auto start = Clock::now();
    auto* qr = checked(SuiteSparseQR_symbolic<double>(ordering, finds_rank, a, &common), "analyse");
    analyses.push_back(milliseconds_since(start));

    start = Clock::now();
    checked(SuiteSparseQR_numeric<double>(SPQR_DEFAULT_TOL, a, qr, &common), "factor");
    cholmod_dense* reflected = checked(SuiteSparseQR_qmult<double>(SPQR_QTX, qr, b, &common), "apply Q");
    x = checked(SuiteSparseQR_solve<double>(SPQR_RETX_EQUALS_B, qr, reflected, &common), "solve");
    solves.push_back(milliseconds_since(start));

    cholmod_l_free_dense(&reflected, &common);
    SuiteSparseQR_free(&qr, &common);
  }

  FILE* solution = open_file(arguments[4], "w");
  checked(cholmod_l_write_dense(solution, x, nullptr, &common) >= 0 && std::fclose(solution) == 0, "write x");
  std::printf("%f %f\n", median(analyses), median(solves));
}
