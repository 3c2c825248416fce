// A group from MPI's all-gather, on one host or several: mpirun -n 4 build/examples/example_under_mpi
// Each rank uses the current GPU, so give it its own with CUDA_VISIBLE_DEVICES or GroupOptions::device.
// Without a GPU, run it with SHAPEJIT_DEVICE=emulator.
#include <mpi.h>

#include <iostream>
#include <shapejit/shapejit.hpp>
#include <vector>

namespace {

constexpr std::int64_t kBatch = 12, kWidth = 32, kOutputs = 56;

void mpi_all_gather(std::span<const std::byte> mine, std::span<std::byte> all) {
  const int bytes = static_cast<int>(mine.size());
  MPI_Allgather(mine.data(), bytes, MPI_BYTE, all.data(), bytes, MPI_BYTE, MPI_COMM_WORLD);
}

void multiply(int rank, int size) {
  shapejit::Engine engine;
  shapejit::Group group(engine, rank, size, mpi_all_gather);

  std::vector<shapejit::Buffer> buffers;
  const auto matrix = [&](std::int64_t rows, std::int64_t columns, float value) {
    const std::vector values(static_cast<std::size_t>(rows * columns), value);
    buffers.emplace_back(engine, values.size() * sizeof(float)).upload(std::as_bytes(std::span(values)));
    return buffers.back().tensor(shapejit::DType::f32, {rows, columns});
  };
  shapejit::gather_linear(engine, {.x = matrix(kBatch, kWidth, static_cast<float>(rank)),
                                   .weight = matrix(kOutputs, size * kWidth, 0.5F),
                                   .out = matrix(kBatch, kOutputs, 0.0F),
                                   .group = &group});
  engine.check();

  float value = 0;
  buffers.back().download(std::as_writable_bytes(std::span(&value, 1)));
  if (rank == 0) std::cout << "y[0, 0] is " << value << ", by " << to_string(group.transport()) << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  try {
    multiply(rank, size);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}
