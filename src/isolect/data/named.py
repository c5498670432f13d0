from isolect.data.lookup import load_dataset as load_dataset
