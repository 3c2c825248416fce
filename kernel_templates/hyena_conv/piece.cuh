// Sixteen bytes of a tensor, along its samples or across its channels, that may start anywhere.
#pragma once

#include "shapejit/hyena_conv/operands.cuh"

namespace shapejit {

template <class Element>
inline constexpr int kPieceElements = kPieceBytes / sizeof(Element);

template <class Element>
using Piece = Pack<Element, kPieceElements<Element>>;

// Loading it is started in one place and waited for in another, so that several are on their way together.
template <class Element>
class ArrivingPiece {
 public:
  // By the three aligned words around it, so kPieceMargin elements before and after its first must exist.
  __device__ __forceinline__ void start_around(const Element* first) {
    shift_ = static_cast<u32>(reinterpret_cast<u64>(first)) % 8;
    const auto* aligned = reinterpret_cast<const Words*>(reinterpret_cast<const char*>(first) - shift_);
#pragma unroll
    for (int i = 0; i < 3; ++i) words_[i] = aligned[i];
  }

  // Element by element.
  __device__ __forceinline__ void start(const Line<Element, false>& line) {
    const auto all = line.template load<kPieceElements<Element>>(0);
    shift_ = 0;
#pragma unroll
    for (int i = 0; i < 2; ++i) words_[i] = {all.word[2 * i], all.word[2 * i + 1]};
    words_[2] = {};
  }

  __device__ __forceinline__ Piece<Element> get() const {
    const auto word = [&](int w) {
      return shift_ >= 4 ? words_[(w + 1) / 2].word[(w + 1) % 2] : words_[w / 2].word[w % 2];
    };
    Piece<Element> piece;
#pragma unroll
    for (int w = 0; w < 4; ++w)
      piece.word[w] = sizeof(Element) == 4 ? word(w) : __byte_perm(word(w), word(w + 1), shift_ % 4 ? 0x5432 : 0x3210);
    return piece;
  }

 private:
  using Words = Pack<float, 2>;

  Words words_[3];
  u32 shift_;
};

// To shared memory: `Across` rows that are `pitch` apart, or else into one, in aligned packs of `Width`.
template <bool Across, int Width, class Element, int N>
__device__ __forceinline__ void put(Element* first, int pitch, const Pack<Element, N>& pack) {
  using Part = Pack<Element, Width>;
#pragma unroll
  for (int i = 0; i < N; i += Across ? 1 : Width) {
    if constexpr (Across) {
      reinterpret_cast<BitsOf<Element>*>(first)[i * pitch] =
          pack.word[i * sizeof(Element) / 4] >> (i * sizeof(Element) % 4 * 8);
    } else {
      Part part;
#pragma unroll
      for (int w = 0; w < Part::kWords; ++w) part.word[w] = pack.word[i / Width * Part::kWords + w];
      *reinterpret_cast<Part*>(first + i) = part;
    }
  }
}

}  // namespace shapejit
