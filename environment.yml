# micromamba create -f environment.yml, from the root of a checkout
name: augkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - beautifulsoup4>=4.12
  - filelock>=3.13
  - ipykernel>=6.17
  - ipywidgets>=7.7
  - jinja2>=3.1
  - jupyterlab>=4
  - latex2mathml>=3.77
  - matplotlib-base>=3.8
  - nbconvert>=7.16
  - numba>=0.61
  - numpy>=2.0
  - papermill>=2.6
  - pillow>=11.3
  - pillow-heif>=1.0
  - platformdirs>=4
  - pydantic>=2.9
  - pytorch>=2.11
  - scipy>=1.13
  - timm>=1.0.17
  - torchvision>=0.26
  - tqdm>=4.66
  - pytest
  - nbval>=0.11
  - pip
  - pip:
      - --editable .[hub,ray,site,test]
