seed: 1
model: hard_sigmoid.h5
data: {train: {x: "hard_sigmoid.npz:x", y: "hard_sigmoid.npz:y"}}
fit: {epochs: 4, batch_size: 4}
