# Where each file comes from. The downloads are public copies, not the authors' own, and a repository's
# licence need not cover data that its owner copied. A file without a `url` has to be put in $TFLEET_DATA.

heart.csv:
  url: https://raw.githubusercontent.com/sharmaroshan/Heart-UCI-Dataset/e3e46c8ff6ea0f820a85dcf0e610f942aa6e5604/heart.csv
  sha256: 7c3014365675306819510a49ff289efbec1d1a6a666a2dc7652f1547b383d859
  credit: UCI Heart Disease (Cleveland), by Janosi, Steinbrunn, Pfisterer and Detrano. Repository under GPL-3.0.

life_expectancy.csv:
  url: https://raw.githubusercontent.com/Priyankkoul/Life-Expectancy-WHO---Data-Analytics/d48e81dc656cc6985d94f89f51e53c5862f8ce6f/DATASET.csv
  sha256: 872125dd1dd0f9140fbead61df20585a815f5cf47db68f08bf54efaf87963b11
  credit: WHO and UN figures, gathered for Kaggle by Kumar Rajarshi. No licence given.

insurance.csv:
  url: https://raw.githubusercontent.com/stedy/Machine-Learning-with-R-datasets/ff933238d9c30da179b7e3ad4b6ca938d67efc53/insurance.csv
  sha256: 505c1cbc2e63d0363bac59501563df2530aadf4cdb9cfee226f4ef32f5468281
  credit: From Brett Lantz's Machine Learning with R. The repository calls it public domain.

Dataset_spine.csv:
  url: https://raw.githubusercontent.com/ShaileshDhama/KNN-on-Lower-Back-Pain-Symptoms-Dataset/e6097f0898c07713142e0631f3f040811a3db900/Dataset_spine.csv
  sha256: ca6c711621f5262464f1b14b158c9cb76e65cc967a9a06f94a7730b9946f2a79
  credit: Kaggle's sammy123/lower-back-pain-symptoms-dataset, after UCI Vertebral Column. Repository under GPL-3.0.

housing.csv:
  url: https://raw.githubusercontent.com/ageron/handson-ml2/1e2115277b50f6c584cd668fa30e3af309a5b136/datasets/housing/housing.csv
  sha256: 8a3727f4cf54ac1a327f69b1d5b4db54c5834ea81c6e4efc0d163300022a685e
  credit: 1990 US census, by Pace and Barry (1997), as changed by Aurélien Géron. Repository under Apache-2.0.

train_signs.h5:
  url: https://raw.githubusercontent.com/Adarsh-K/SIGNS-Dataset-Image-Classification/9690731a06a2986098ad9e90e251f761a7f983c1/Using%20ConvNets%20In%20TF/datasets/train_signs.h5
  sha256: 47480709d99f2ea6ae428ecc491fc6f65ff1d05336736dd859d5565e0ad3cf74
  credit: SIGNS, by deeplearning.ai and Stanford CS230. No licence given.

train_signs_rebuilt.h5:
  stands_in: the training photographs rebuilt from JPEG copies, in another order
  sha256: dfe55d3ff059b6e24fa2c0d7750f9603a3b4555e4b57b745bd49446c184e37f9
  credit: SIGNS, from 64x64_SIGNS.zip in GitHub's HectorPulido/signs-dataset-with-pytorch-opencv.

test_signs.h5:
  url: https://raw.githubusercontent.com/Adarsh-K/SIGNS-Dataset-Image-Classification/9690731a06a2986098ad9e90e251f761a7f983c1/Using%20ConvNets%20In%20TF/datasets/test_signs.h5
  sha256: 539fb746ed9e947eb244cfca73f4d1b03f9bf5524d609eeed2cd76ddb1b179be
  credit: SIGNS, by deeplearning.ai and Stanford CS230. No licence given.

cifar-10-python.tar.gz:
  url: https://storage.googleapis.com/tensorflow/tf-keras-datasets/cifar-10-python.tar.gz
  sha256: 6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce
  credit: CIFAR-10, by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton.

cifar10_subset.npz:
  stands_in: a sample of 10,000 training and 2,000 test images
  sha256: a9141d15c47fbbcd8d8c6eb947ff5038b3343bc3d1c4e3fb157ad469d5898fb9
  credit: The first 1,000 training and 200 test images of each class of CIFAR-10.

A_Z Handwritten Data.csv:
  page: https://www.kaggle.com/datasets/sachinpatel21/az-handwritten-alphabets-in-csv-format
  sha256: 75dc66675c0ec478b46d74769c6e5866d0568025fe20f5fffc46b3769b5b43dc
  credit: A-Z Handwritten Alphabets, by Kaggle's sachinpatel21, from NIST data.

A_Z_small.csv:
  stands_in: 1,000 letters, where the course samples 18,600
  url: https://raw.githubusercontent.com/Poonam211/ML_Application_using_Flask/de6a6baa4b49c4fd1c395dee515203410010a83e/A_Z_small.csv
  sha256: 191a1799a80dcdda273b2a3f535105079397cba391dc7d5197b3001e261b6fe6
  credit: By its layout and looks, a part of A-Z Handwritten Alphabets. Repository under MIT.

A_Z_sample_1000_headerless.csv:
  stands_in: 1,000 letters, where the course samples 18,600
  sha256: 832cae7a1aea8d010f049f3aa5894804036fb33336176f2b897b4f8799e83f64
  credit: A_Z_small.csv without its first line.

# No course uses these. benchmarks/default_model.py does.

other/bank.csv:
  url: https://raw.githubusercontent.com/kshanmol/bank-marketing/2f678476a9d9ffc2d8e0516ca5371094302f6b6a/data/bank.csv
  sha256: dc8d576e9bda0f41ee891251bd84bab9a39ce576cba715aac08adc2374a01fde
  credit: UCI Bank Marketing, by Moro, Laureano and Cortez (2011). For research, with a citation.

other/titanic3.csv:
  url: https://raw.githubusercontent.com/amueller/scipy-2017-sklearn/e7d90ee4e382bebd44dfcea0042bca4698d8c57f/notebooks/datasets/titanic3.csv
  sha256: be4571dad20dbeb54cacb10d8f24019bf9c3f7ddea9bd1c69f05d33f3b1ecc1e
  credit: titanic3, from Vanderbilt Biostatistics. Repository under CC0-1.0.

other/taxis.csv:
  url: https://raw.githubusercontent.com/mwaskom/seaborn-data/71e2436a092d714350de0fc409ca8a8714e7e78f/taxis.csv
  sha256: 08d6d71784dbaa2651fee37fc03389754194c05d72d2d19cbc2c799dea6ac09d
  credit: Trip records of the NYC Taxi and Limousine Commission, through seaborn-data. No licence given.
