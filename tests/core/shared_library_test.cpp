#include "core/shared_library.hpp"

#include "core/files.hpp"
#include "core/toolkits.hpp"
#include "support/backends.hpp"

namespace shapejit::testing {
namespace {

// A context's state-packages folder with the package and two of NVIDIA's wheels.
struct Wheels : ::testing::Test {
  Wheels() {
    for (const auto& folder : {in_context / "shapejit", cuda / "lib", nccl / "lib"})
      std::filesystem::create_directories(folder);
    detail::replace_file(in_context / "shapejit/__init__.py", "");
  }

  // Any library that the process has not loaded will do.
  static std::filesystem::path put_library(const std::filesystem::path& folder, const char* name) {
    std::filesystem::copy_file(detail::SharedLibrary("a stand-in", {"libutil.so.1"}, "").path(), folder / name);
    return folder / name;
  }

  std::filesystem::path in_context = fresh_folder() / "in_context-packages";
  std::filesystem::path cuda = in_context / "nvidia/cu13";
  std::filesystem::path nccl = in_context / "nvidia/nccl";
};

TEST_F(Wheels, AreFoundBesideTheModuleAndTheCommandButNotBesideACheckout) {
  for (const char* binary : {"shapejit/_native.so", "shapejit/bin/../lib/libshapejit.so"})
    EXPECT_THAT(detail::wheels_beside(in_context / binary), ::testing::ElementsAre(cuda, nccl));
  std::filesystem::remove(in_context / "shapejit/__init__.py");
  EXPECT_THAT(detail::wheels_beside(in_context / "shapejit/build/libshapejit.so"), ::testing::IsEmpty());
}

TEST_F(Wheels, OneThatIsNamedAsTheToolkitBringsTheOthers) {
  const auto library = put_library(nccl / "lib", "libsibling.so.2");
  const ScopedVariable home("CUDA_HOME", (cuda / "").c_str());
  EXPECT_EQ(detail::SharedLibrary("it", {"libsibling.so.3", "libsibling.so.2"}, "").path(), library);
  EXPECT_THAT(error_of(ErrorKind::unavailable, [] { detail::SharedLibrary("it", {"libabsent.so.1"}, "install it"); }),
              AllOf(HasSubstr("it was not found (libabsent.so.1"), HasSubstr("install it")));
}

TEST_F(Wheels, YieldToTheLoadersPath) {
  put_library(cuda / "lib", "libtwice.so.1");
  const auto preferred = put_library(in_context, "libtwice.so.1");
  const ScopedVariable home("CUDA_HOME", cuda.c_str());
  const ScopedVariable path("LD_LIBRARY_PATH", in_context.c_str());
  EXPECT_EQ(detail::SharedLibrary("it", {"libtwice.so.1"}, "").path(), preferred);
}

}  // namespace
}  // namespace shapejit::testing
