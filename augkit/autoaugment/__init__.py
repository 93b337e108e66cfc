"""AutoAugment: policies, the transform, the LSTM controller, PPO and the rewards."""
