#include "scheduler/rpc/certificates.h"

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <array>
#include <filesystem>
#include <memory>
#include <vector>

#include "kernels/base/error.h"
#include "kernels/base/file/atomic_file.h"
#include "kernels/base/file/mapped_file.h"
#include "kernels/base/os/process.h"

namespace lockstep {
namespace {

constexpr std::array kFileNames = {"ca.crt", "tls.crt", "tls.key"};
constexpr size_t kLargestFile = size_t{1} << 20;
constexpr int kValidDays = 3650;

template <auto kFree>
struct Freer {
  template <typename T>
  void operator()(T* object) const {
    kFree(object);
  }
};
using Text = std::unique_ptr<BIO, Freer<BIO_free>>;
using Key = std::unique_ptr<EVP_PKEY, Freer<EVP_PKEY_free>>;
using Certificate = std::unique_ptr<X509, Freer<X509_free>>;

void Require(bool succeeded) {
  if (!succeeded) throw Failure("OpenSSL cannot make a certificate");
}

Key NewKey() {
  Key key(EVP_EC_gen("P-256"));
  Require(key != nullptr);
  return key;
}

// With no issuer it signs itself.
Certificate Issue(const std::string& name, const Key& key, X509* issuer, const Key& issuer_key,
                  std::initializer_list<std::pair<int, std::string>> extensions) {
  Certificate owner(X509_new());
  X509* certificate = owner.get();
  if (issuer == nullptr) issuer = certificate;
  uint64_t serial = 0;
  // It is valid from yesterday, since hosts' clocks differ.
  Require(certificate != nullptr &&
          RAND_bytes(reinterpret_cast<uint8_t*>(&serial), sizeof(serial)) == 1 &&
          X509_set_version(certificate, X509_VERSION_3) == 1 &&
          ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) == 1 &&
          X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) != nullptr &&
          X509_time_adj_ex(X509_getm_notAfter(certificate), kValidDays, 0, nullptr) != nullptr &&
          X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                     reinterpret_cast<const uint8_t*>(name.c_str()), -1, -1,
                                     0) == 1 &&
          X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1 &&
          X509_set_pubkey(certificate, key.get()) == 1);
  X509V3_CTX context = {};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  for (const auto& [kind, value] : extensions) {
    const std::unique_ptr<X509_EXTENSION, Freer<X509_EXTENSION_free>> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
    Require(extension != nullptr && X509_add_ext(certificate, extension.get(), -1) == 1);
  }
  Require(X509_sign(certificate, issuer_key.get(), EVP_sha256()) > 0);
  return owner;
}

template <typename Write>
std::string ToPem(const Write& write) {
  const Text text(BIO_new(BIO_s_mem()));
  Require(text != nullptr && write(text.get()) == 1);
  char* data = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(text.get(), &data));
  return {data, size};
}

std::array<std::string, 3> NewCluster() {
  const Key authority_key = NewKey();
  const Key key = NewKey();
  const Certificate authority =
      Issue("Lockstep cluster " + RandomToken().substr(0, 8), authority_key, nullptr, authority_key,
            {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
             {NID_key_usage, "critical,keyCertSign"},
             {NID_subject_key_identifier, "hash"}});
  const Certificate member = Issue(kCertifiedName, key, authority.get(), authority_key,
                                   {{NID_basic_constraints, "critical,CA:FALSE"},
                                    {NID_key_usage, "critical,digitalSignature"},
                                    {NID_ext_key_usage, "serverAuth,clientAuth"},
                                    {NID_authority_key_identifier, "keyid"},
                                    {NID_subject_alt_name, absl::StrCat("DNS:", kCertifiedName)}});
  return {ToPem([&](BIO* to) { return PEM_write_bio_X509(to, authority.get()); }),
          ToPem([&](BIO* to) { return PEM_write_bio_X509(to, member.get()); }), ToPem([&](BIO* to) {
            return PEM_write_bio_PrivateKey(to, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          })};
}

Text Reading(const std::string& pem) {
  return Text(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
}

std::vector<Certificate> ReadCertificates(const std::string& pem, std::string_view name) {
  std::vector<Certificate> found;
  const Text text = Reading(pem);
  while (X509* next = PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr))
    found.emplace_back(next);
  if (found.empty()) throw BadInput(name, " holds no certificate in PEM");
  return found;
}

// gRPC would only fail each handshake, and not say why.
void CheckBelongTogether(const Certificates& files) {
  const std::vector<Certificate> chain = ReadCertificates(files.certificate, "tls.crt");
  const auto no_password = [](char*, int, int, void*) { return 0; };
  const Key key(PEM_read_bio_PrivateKey(Reading(files.key).get(), nullptr, no_password, nullptr));
  if (!key || X509_check_private_key(chain[0].get(), key.get()) != 1)
    throw BadInput("tls.key is not the key of tls.crt, in PEM with no password");

  const std::unique_ptr<X509_STORE, Freer<X509_STORE_free>> trusted(X509_STORE_new());
  for (const Certificate& authority : ReadCertificates(files.authority, "ca.crt"))
    X509_STORE_add_cert(trusted.get(), authority.get());
  for (size_t i = 1; i < chain.size(); ++i) X509_STORE_add_cert(trusted.get(), chain[i].get());
  const std::unique_ptr<X509_STORE_CTX, Freer<X509_STORE_CTX_free>> check(X509_STORE_CTX_new());
  X509_STORE_CTX_init(check.get(), trusted.get(), chain[0].get(), nullptr);
  if (X509_verify_cert(check.get()) != 1) {
    throw BadInput("tls.crt is not valid under ca.crt: ",
                   X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get())));
  }
  if (X509_check_host(chain[0].get(), kCertifiedName, 0, 0, nullptr) != 1)
    throw BadInput("tls.crt does not have the DNS name \"", kCertifiedName, "\"");
}

}  // namespace

void MakeCertificates(const std::string& folder) {
  namespace fs = std::filesystem;
  std::error_code error;
  for (const char* name : kFileNames) {
    if (fs::exists(fs::symlink_status(fs::path(folder) / name, error))) {
      throw BadInput(folder, " already holds ", name,
                     ", which was left as it is. Name another folder");
    }
  }
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (error) throw BadInput("cannot make the folder ", folder, ": ", error.message());
  const std::array<std::string, 3> contents = NewCluster();
  for (size_t i = 0; i < contents.size(); ++i) {
    AtomicFile file(fs::path(folder) / kFileNames.at(i), AtomicFile::Readers::kOwnerOnly);
    file.Append(contents.at(i));
    file.PublishNew();
  }
}

std::optional<Certificates> LoadCertificates(const std::string& folder) {
  if (folder.empty()) return std::nullopt;
  const auto read = [&](const char* name) {
    const SharedBytes file = MapFile(absl::StrCat(folder, "/", name));
    if (file.bytes.size() > kLargestFile) throw BadInput(name, " is larger than 1 MiB");
    return std::string(file.text());
  };
  try {
    Certificates files = {read(kFileNames[0]), read(kFileNames[1]), read(kFileNames[2])};
    CheckBelongTogether(files);
    return files;
  } catch (const Error& error) {
    throw BadInput("the certificates in ", folder, " on ", HostName(),
                   " cannot be used: ", error.what(),
                   ". trainctl certs DIR makes a folder that can");
  }
}

}  // namespace lockstep
