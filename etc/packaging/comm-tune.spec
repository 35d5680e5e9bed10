# `make rpm` defines comm_tune_version, slurm_release and next_slurm_release.
Name:           comm-tune
Version:        %{comm_tune_version}
Release:        1.slurm%{slurm_release}%{?dist}
Summary:        Tests a Slurm job's network before the job starts
License:        Apache-2.0
Source0:        comm-tune-%{version}.tar.gz
BuildRequires:  gcc make pkgconfig elfutils-devel expat-devel hwloc-devel jansson-devel libfabric-devel libsodium-devel pmix-devel rdma-core-devel slurm-devel
# A required plugin that does not match its Slurm breaks srun for every user.
Requires:       slurm >= %{slurm_release}
Requires:       slurm < %{next_slurm_release}
Requires:       expat hwloc-libs
Recommends:     elfutils-libs libibverbs

%global folders PREFIX=%{_prefix} LIBDIR=%{_libdir} SLURMCONFDIR=%{_sysconfdir}/slurm

%description
A SPANK plugin and job launcher for MPI and NCCL jobs. It tests the networks
between a job's nodes, selects one that works, and binds each task close to its
GPU and NIC. A job that cannot work stops with the node and the cause.

%prep
%setup -q

%build
CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}" make %{?_smp_mflags} %{folders}

%install
CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}" make install DESTDIR=%{buildroot} %{folders}
chmod 755 %{buildroot}%{_libdir}/libcommtune.so.1 %{buildroot}%{_libdir}/slurm/comm_tune.so

%post -p /sbin/ldconfig
%postun -p /sbin/ldconfig

%files
%license LICENSE
%{_bindir}/comm-tune
%{_libdir}/libcommtune.so*
%{_libdir}/pkgconfig/commtune.pc
%{_libdir}/slurm/comm_tune.so
%{_includedir}/commtune*.h
%{_mandir}/man?/*
%{_datadir}/bash-completion/completions/comm-tune
%doc %{_datadir}/doc/comm-tune
%dir %{_sysconfdir}/slurm/plugstack.conf.d
%config(noreplace) %{_sysconfdir}/slurm/comm-tune.conf
%config(noreplace) %{_sysconfdir}/slurm/plugstack.conf.d/spank-comm-tune.conf
