#include "store/bundle.hpp"

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/json.hpp"
#include "core/log.hpp"
#include "core/package.hpp"

namespace shapejit::detail {
namespace {

namespace fs = std::filesystem;

constexpr int kBundleFormat = 1;
constexpr const char* kPackagedFolder = "generic_plans";

}  // namespace

bool is_bundle(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(folder / kManifestFile, ignored));
}

std::string unreadable_bundle(const fs::path& folder, const std::string& cause) {
  return text("{0}; give this user access to the bundle (`chmod -R a+rX {1}`), or restore its files", cause,
              shell_word(folder));
}

std::optional<std::string> read_from_bundle(const fs::path& folder, const fs::path& file) {
  FileReading reading = try_reading(file);
  if (const std::string cause = reading.contents ? "" : why_unreadable(file, reading.error); !cause.empty())
    reject("{}", unreadable_bundle(folder, cause));
  return std::move(reading.contents);
}

Manifest read_manifest(const fs::path& folder) {
  const auto contents = read_from_bundle(folder, folder / kManifestFile);
  if (!contents) {
    reject("{} is not a bundle: it has no {}; make one with `shapejit precompile`", folder.string(), kManifestFile);
  }
  try {
    const Json fields = parse_json(*contents);
    if (const int format = fields.at("shapejit_bundle"); format > kBundleFormat) {
      reject("the bundle {} has format {}, but this release reads up to {}; upgrade shapejit", folder.string(), format,
             kBundleFormat);
    }
    return {.release = fields.at("release"), .archs = fields.at("archs"), .complete = fields.at("complete")};
  } catch (const Json::exception&) {
    reject("{} is damaged; build a new bundle from {}", (folder / kManifestFile).string(),
           (folder / kShapesFile).string());
  }
}

std::string format_manifest(const Manifest& manifest) {
  return one_line({{"shapejit_bundle", kBundleFormat},
                   {"release", manifest.release},
                   {"archs", manifest.archs},
                   {"complete", manifest.complete}}) +
         '\n';
}

Bundle::Bundle(const std::string& folder, const std::string& own_release) {
  const Manifest manifest = read_manifest(folder);
  root_ = fs::absolute(folder);
  release_ = manifest.release;
  std::vector<fs::path> folders{root_};
  for (const std::string& name : list_folder(root_).names) folders.push_back(root_ / name);
  for (const fs::path& each : folders) {
    if (is_world_writable(each))
      reject("everyone may write to {0}, so its code is not trusted; run `chmod -R o-w {0}`", shell_word(each));
  }
  if (!manifest.complete)
    log_warning(text("the bundle {} is unfinished; run its `shapejit precompile` again", root_.string()));
  if (release_ == own_release) return;
  for (const EntryFile& file : entry_files(root_, Symlinks::follow)) labels_.emplace(file.name.arch, file.name.label);
}

void Bundle::warn_once(const EntryName& name, const std::string& flaw) {
  if (!warned_.add(name.key)) return;
  log_warning(text("{0} for {1} in the bundle {2} is {3}; `shapejit precompile {2}` rebuilds it", name.label, name.arch,
                   shell_word(root_), flaw));
}

std::string Bundle::obstacle_to(const EntryName& name) const {
  const int error = try_reading(root_ / name.path()).error;
  const std::string cause = error == 0 ? "" : why_unreadable(root_ / name.path(), error);
  return cause.empty() ? "" : unreadable_bundle(root_, cause);
}

std::optional<Binary> Bundle::find(const EntryName& name) {
  const auto bytes = read_file(root_ / name.path());
  if (const std::string obstacle = bytes ? "" : obstacle_to(name); !obstacle.empty()) {
    if (warned_.add(obstacle)) log_warning(obstacle);
    return std::nullopt;
  }
  auto binary = bytes ? decode_entry(name.key, *bytes) : std::nullopt;
  if (bytes && !binary) warn_once(name, "damaged");
  if (!bytes && labels_.contains({name.arch, name.label})) warn_once(name, "stale, from release " + release_);
  return binary;
}

std::unique_ptr<Bundle> packaged_bundle(const std::string& own_release) {
  const auto package = package_holding(own_binary());
  if (!package || !is_bundle(*package / kPackagedFolder)) return nullptr;
  try {
    return std::make_unique<Bundle>(*package / kPackagedFolder, own_release);
  } catch (const Error& error) {
    log_warning(text("the package's generic plans are not used: {}", error.what()));
    return nullptr;
  }
}

}  // namespace shapejit::detail
