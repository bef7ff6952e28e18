#include "options/orthogonal.h"

#include <lamina/graph/ops.h>

#include <Eigen/QR>

namespace lamina::detail {

Tensor orthonormalized(const Tensor& matrix) {
  const int64_t rows = matrix.shape()[0], columns = matrix.shape()[1];
  if (rows > columns) return ops::transpose(orthonormalized(ops::transpose(matrix)));

  // Eigen is column-major, so it sees the tall transpose.
  std::vector<float> values = matrix.to_vector<float>();
  Eigen::Map<Eigen::MatrixXf> tall(values.data(), columns, rows);
  const Eigen::HouseholderQR<Eigen::MatrixXf> qr(tall);
  Eigen::MatrixXf q = Eigen::MatrixXf::Identity(columns, rows);
  q.applyOnTheLeft(qr.householderQ());
  // With R's diagonal made positive, every orthonormal matrix is equally likely.
  for (int64_t i = 0; i < rows; ++i) tall.col(i) = q.col(i) * (qr.matrixQR()(i, i) < 0 ? -1.0F : 1.0F);
  return tensor(values, matrix.shape());
}

}  // namespace lamina::detail
