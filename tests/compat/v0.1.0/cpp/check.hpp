// What the programs share: checks that end the process, and arrays on the device.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <shapejit/shapejit.hpp>
#include <vector>

using namespace shapejit;
using Numbers = std::vector<double>;

inline void require(bool holds, const char* what, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
  std::_Exit(1);
}

#define CHECK(...) require(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

inline bool throws(ErrorKind kind, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.kind() == kind && *error.what() != '\0';
  }
  return false;
}

inline bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// A tensor with its memory, filled with `values` over and over.
struct Held {
  Held(Engine& engine, DType dtype, const Dims& sizes, const Numbers& values = {0})
      : buffer(engine, Array(dtype, sizes).bytes().size()), tensor(buffer.tensor(dtype, sizes)) {
    Array host(dtype, sizes);
    for (std::int64_t i = 0; i < host.elements(); ++i) host.set(i, values[i % values.size()]);
    buffer.upload(host.bytes());
  }

  Numbers read(Stream stream = nullptr) const {
    Array host(tensor.dtype(), tensor.sizes());
    buffer.download(host.bytes(), stream);
    Numbers values;
    for (std::int64_t i = 0; i < host.elements(); ++i) values.push_back(host.get(i));
    return values;
  }

  Buffer buffer;
  Tensor tensor;
};

inline void on_ranks(Engine& engine, std::vector<Group>& groups, const std::function<void(Group&, Stream)>& body) {
  std::vector<OwnedStream> streams;
  std::vector<std::future<void>> threads;
  for (std::size_t i = 0; i < groups.size(); ++i) streams.emplace_back(engine);
  for (std::size_t i = 0; i < groups.size(); ++i)
    threads.push_back(std::async(std::launch::async, body, std::ref(groups[i]), Stream(streams[i])));
  for (auto& thread : threads) thread.get();
}
